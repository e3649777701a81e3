"""Exports a Llama-architecture model from Hugging Face for `pteron generate`.

The folder gets model.pte (4-bit weights, 8-bit activations, a KV cache) and the tokenizer's files.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from executorch.examples.models.llama.export_llama_lib import export_llama
from executorch.extension.llm.export.config.llm_config import LlmConfig, ModelType
from huggingface_hub import snapshot_download
from safetensors.torch import load_file
from torch import Tensor

TOKENIZER_FILES = ["tokenizer.json", "tokenizer_config.json", "generation_config.json", "chat_template.jinja"]

# Parts of weights' names in Transformers, and what ExecuTorch's Llama calls them.
RENAMED = {
    "model.": "",
    "embed_tokens": "tok_embeddings",
    "lm_head": "output",
    "input_layernorm": "attention_norm",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "feed_forward.w1",
    "mlp.down_proj": "feed_forward.w2",
    "mlp.up_proj": "feed_forward.w3",
} | {f"self_attn.{letter}_proj": f"attention.w{letter}" for letter in "qkvo"}


def architecture(config: dict[str, Any]) -> dict[str, Any]:
    """The model's sizes, under ExecuTorch's names."""
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    is_plain = rope.get("rope_type", rope.get("type", "default")) == "default"
    has_biases = config.get("attention_bias") or config.get("mlp_bias")
    if config.get("model_type") != "llama" or has_biases or not is_plain:
        sys.exit("error: this script takes Llama models without biases or scaled RoPE; see docs/llm.md")
    width, heads = config["hidden_size"], config["num_attention_heads"]
    return {
        "vocab_size": config["vocab_size"],
        "n_layers": config["num_hidden_layers"],
        "dim": width,
        "hidden_dim": config["intermediate_size"],
        "n_heads": heads,
        "n_kv_heads": config.get("num_key_value_heads") or heads,
        "head_dim": config.get("head_dim") or width // heads,
        "norm_eps": config["rms_norm_eps"],
        "rope_theta": float(rope.get("rope_theta", config.get("rope_theta", 10_000))),
    }


def checkpoint(source: Path, head_dim: int) -> dict[str, Tensor]:
    weights = {}
    # Transformers rotates row i of a head with row i + head_dim / 2, and ExecuTorch row 2i with row 2i + 1.
    interleaved = torch.arange(head_dim).view(2, -1).T.flatten()
    for shard in sorted(source.glob("model*.safetensors")):
        for name, weight in load_file(shard).items():
            if "q_proj" in name or "k_proj" in name:
                weight = weight.view(-1, head_dim, weight.shape[1])[:, interleaved].flatten(0, 1)
            for theirs, ours in RENAMED.items():
                name = name.replace(theirs, ours)
            weights[name] = weight
    if not weights:
        sys.exit("error: the model has no model.safetensors")
    weights.setdefault("output.weight", weights["tok_embeddings.weight"])
    return weights


def export(source: Path, context: int, scratch: Path) -> str:
    """Writes the program in `scratch`, and returns its path."""
    config = json.loads((source / "config.json").read_text())
    sizes, stop = architecture(config), config["eos_token_id"]
    params, weights = scratch / "params.json", scratch / "weights.pth"
    params.write_text(json.dumps(sizes))
    torch.save(checkpoint(source, sizes["head_dim"]), weights)

    llm = LlmConfig()
    # This class is ExecuTorch's plain Llama; the sizes come from params.json.
    llm.base.model_class, llm.base.params, llm.base.checkpoint = ModelType.smollm2, str(params), str(weights)
    llm.base.metadata = json.dumps({"get_eos_ids": stop if isinstance(stop, list) else [stop]})
    llm.model.use_kv_cache = llm.model.use_sdpa_with_kv_cache = llm.model.enable_dynamic_shape = True
    llm.quantization.qmode, llm.quantization.group_size = "8da4w", 32
    llm.quantization.embedding_quantize = "8,0"
    llm.backend.xnnpack.enabled = llm.backend.xnnpack.extended_ops = True
    # Memory is planned for the longest chunk of a prompt, so that is kept shorter than the context.
    llm.export.max_seq_length, llm.export.max_context_length = min(context, 128), context
    llm.export.output_name = str(scratch / "model.pte")
    return export_llama(llm)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a name such as HuggingFaceTB/SmolLM2-135M-Instruct, or a local folder")
    parser.add_argument("folder", type=Path, help="where the files go")
    parser.add_argument(
        "--context", type=int, default=2048, help="tokens that the cache holds (default: 2048)"
    )
    args = parser.parse_args()

    source = Path(args.model)
    if not source.is_dir():
        wanted = ["config.json", "model*.safetensors", *TOKENIZER_FILES]
        source = Path(snapshot_download(args.model, allow_patterns=wanted))
    args.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=args.folder) as scratch:
        Path(export(source, args.context, Path(scratch))).replace(args.folder / "model.pte")
    for name in TOKENIZER_FILES:
        if (source / name).exists() and not source.samefile(args.folder):
            shutil.copyfile(source / name, args.folder / name)
    print(f"pteron generate {args.folder} --chat")


if __name__ == "__main__":
    main()
