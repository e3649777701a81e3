"""Exports a model from Hugging Face for one of pteron's tasks, in float32 and for XNNPACK.

It takes causal language models, T5, Whisper, sentence-transformers models, the picture classifiers of
transformers and timm, and multimodal models that are built like LLaVA or Voxtral. The folder gets model.pte
and the model's own small files.
"""

import argparse
import json
import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import transformers
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from export_cache import Decoder
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram

SIDE_FILES = ["*.json", "*.jinja", "labels.txt", "tokenizer.model", "*_Pooling/config.json"]
# Memory is planned for the longest chunk of a prompt, and pteron feeds no longer ones.
CHUNK = 128


@dataclass
class Export:
    """A program's methods, and what to type after `pteron` to try it."""

    command: str
    methods: dict[str, ExportedProgram]
    constants: dict[str, Any] = field(default_factory=dict)


class Part(nn.Module):
    """A function of a model's, with that model's weights."""

    def __init__(self, model: nn.Module, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.model, self.function = model, function

    def forward(self, first: Tensor, second: Tensor | None = None) -> Tensor:
        return self.function(self.model, *[given for given in (first, second) if given is not None])


def capture(module: nn.Module, *inputs: tuple[Tensor, dict[int, Any] | None]) -> ExportedProgram:
    """Each input is an example, with its dynamic axes."""
    examples, axes = zip(*inputs, strict=True)
    return torch.export.export(module.eval(), examples, dynamic_shapes=axes, strict=False)


def ids(count: int) -> Tensor:
    return torch.ones(1, count, dtype=torch.int64)


def load(kind: Any, source: Path) -> Any:
    return kind.from_pretrained(source, dtype=torch.float32).eval()


def positions(config: Any, wanted: int) -> int:
    return min(wanted, getattr(config.get_text_config(), "max_position_embeddings", wanted))


def chunked(decoder: Decoder, example: Tensor, context: int) -> ExportedProgram:
    count = Dim("count", max=min(CHUNK, context - 1))
    return capture(decoder, (example, {1: count}), (torch.arange(example.shape[1]), {0: count}))


def causal(source: Path, context: int) -> Export:
    model = load(transformers.AutoModelForCausalLM, source)
    context = positions(model.config, context)
    decoder = Decoder(model, "input_ids", ids(3), context)
    command = 'generate {} --prompt "Once upon a time" --max-tokens 32'
    return Export(command, {"forward": chunked(decoder, ids(3), context)}, {"get_max_seq_len": context})


def multimodal(source: Path, context: int) -> Export:
    config = transformers.AutoConfig.from_pretrained(source)
    model = load(getattr(transformers, config.architectures[0]), source)
    context, embed = positions(config, context), model.get_input_embeddings()
    if hasattr(config, "vision_config"):
        side, name, option = config.vision_config.image_size, "vision_encoder", "--image PICTURE"
        see = Part(model, lambda model, pixels: model.get_image_features(pixels).pooler_output[0][None])
        encoder = capture(see, (torch.zeros(1, 3, side, side), None))
    else:
        sound, name, option = config.audio_config, "audio_encoder", "--audio AUDIO"
        hear = Part(model, lambda model, features: model.get_audio_features(features).pooler_output[None])
        features = torch.zeros(2, sound.num_mel_bins, 2 * sound.max_source_positions)
        encoder = capture(hear, (features, {0: Dim("pieces", max=10)}))
    example = embed(ids(3))
    methods = {
        name: encoder,
        "token_embedding": capture(embed, (ids(3), {1: Dim("count", max=CHUNK)})),
        "text_decoder": chunked(Decoder(model, "inputs_embeds", example, context), example, context),
    }
    return Export(f'generate {{}} {option} --prompt "What is this?"', methods, {"get_max_seq_len": context})


def encoder_decoder(source: Path, context: int) -> Export:
    config = transformers.AutoConfig.from_pretrained(source)
    if config.model_type == "whisper":
        model = load(transformers.AutoModelForSpeechSeq2Seq, source)
        example = torch.zeros(1, config.num_mel_bins, 2 * config.max_source_positions)
        command, axes, context = "transcribe {} AUDIO", None, config.max_target_positions
    else:
        model, context = load(transformers.AutoModelForSeq2SeqLM, source), min(context, 512)
        example, axes = ids(3), {1: Dim("source", max=context)}
        command = 'generate {} --temperature 0 --prompt "translate English to German: Good morning."'
    encoder = Part(model.get_encoder(), lambda encoder, given: encoder(given).last_hidden_state)
    encoded = encoder(example)
    decoder = Decoder(model, "decoder_input_ids", ids(1), context, encoded)
    methods = {
        "encoder": capture(encoder, (example, axes)),
        "text_decoder": capture(decoder, (ids(1), None), (encoded, axes), (torch.tensor([0]), None)),
    }
    constants = {"get_max_seq_len": context, "decoder_start_token_id": config.decoder_start_token_id}
    return Export(command, methods, constants)


def sentences(source: Path, context: int) -> Export:
    model, own = load(transformers.AutoModel, source), source / "sentence_bert_config.json"
    stated = json.loads(own.read_bytes()).get("max_seq_length") if own.exists() else None
    stated = stated or transformers.AutoTokenizer.from_pretrained(source).model_max_length
    axes = {1: Dim("count", max=positions(model.config, min(context, stated)))}
    states = Part(model, lambda model, tokens, mask: model(tokens, attention_mask=mask).last_hidden_state)
    return Export('embed {} "a cat" "a dog"', {"forward": capture(states, (ids(3), axes), (ids(3), axes))})


def classifier(source: Path) -> Export:
    model = load(transformers.AutoModelForImageClassification, source)
    processor = transformers.AutoImageProcessor.from_pretrained(source)
    pixels = processor(torch.zeros(3, 64, 64, dtype=torch.uint8), return_tensors="pt").pixel_values
    logits = Part(model, lambda model, pixels: model(pixels).logits)
    return Export("classify {} PICTURE", {"forward": capture(logits, (pixels, None))})


def timm_classifier(source: Path, folder: Path) -> Export:
    import timm

    model = timm.create_model(f"local-dir:{source}", pretrained=True)
    # timm keeps ImageNet's names in its package, and not with each model.
    subset = timm.data.infer_imagenet_subset(model)
    if subset and "label_names" not in model.pretrained_cfg:
        names = timm.data.ImageNetInfo(subset).index_to_description
        lines = [f"{names(index)}\n" for index in range(model.num_classes)]
        (folder / "labels.txt").write_text("".join(lines), encoding="utf-8")
    pixels = torch.zeros(1, *model.pretrained_cfg["input_size"])
    return Export("classify {} PICTURE", {"forward": capture(model, (pixels, None))})


def choose(source: Path, folder: Path, context: int) -> Export:
    config = json.loads((source / "config.json").read_bytes())
    kind = (config.get("architectures") or [""])[0]
    if (source / "modules.json").exists():
        return sentences(source, context)
    if "pretrained_cfg" in config:
        return timm_classifier(source, folder)
    if kind.endswith("ForImageClassification"):
        return classifier(source)
    if "text_config" in config and ("vision_config" in config or "audio_config" in config):
        return multimodal(source, context)
    if config.get("model_type") in ("whisper", "t5", "mt5"):
        return encoder_decoder(source, context)
    if kind.endswith(("ForCausalLM", "LMHeadModel")):
        return causal(source, context)
    sys.exit(f"error: a {kind or 'model without an architecture'} fits none of the tasks; see docs/tasks.md")


def write(program: Export, path: Path) -> None:
    # The exporter runs flatc, which is beside Python even if its environment is not activated.
    os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)
    lowered = to_edge_transform_and_lower(
        program.methods,
        partitioner=[XnnpackPartitioner()],
        constant_methods=program.constants,
        compile_config=EdgeCompileConfig(_check_ir_validity=False),
    )
    partial = path.with_suffix(".partial")
    partial.write_bytes(lowered.to_executorch().buffer)
    partial.replace(path)


def export(source: Path, folder: Path, context: int) -> str:
    """Fills the folder from a downloaded model, and gives a command that tries it."""
    folder.mkdir(parents=True, exist_ok=True)
    with torch.no_grad():
        program = choose(source, folder, context)
        write(program, folder / "model.pte")
    for file in [file for pattern in SIDE_FILES for file in source.glob(pattern)]:
        if not source.samefile(folder):
            (folder / file.relative_to(source)).parent.mkdir(exist_ok=True)
            shutil.copyfile(file, folder / file.relative_to(source))
    # Older models come only with the files of Transformers' slow tokenizers.
    if "classify" not in program.command and not (folder / "tokenizer.json").exists():
        tokenizer = transformers.AutoTokenizer.from_pretrained(source)
        tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))
    return "pteron " + program.command.format(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a name such as openai/whisper-tiny, or a local folder")
    parser.add_argument("folder", type=Path, help="where the files go")
    parser.add_argument("--context", type=int, default=1024, help="the most tokens in a text (default: 1024)")
    args = parser.parse_args()
    if args.context < 8:
        parser.error("--context must be at least 8")

    source = Path(args.model)
    if not source.is_dir():
        wanted = [*SIDE_FILES, "model*.safetensors", "*.model", "vocab.txt", "merges.txt"]
        try:
            source = Path(snapshot_download(args.model, allow_patterns=wanted))
        except (HfHubHTTPError, HFValidationError, OSError) as error:
            sys.exit(f"error: cannot download {args.model}; check the name, or give a folder ({error})")
    if not (source / "config.json").exists() or not any(source.glob("*.safetensors")):
        sys.exit(f"error: {args.model} lacks config.json or model.safetensors; save it with Transformers")
    print(f"Exporting {args.model}, which takes a few minutes.", file=sys.stderr)
    print(export(source, args.folder, args.context))


if __name__ == "__main__":
    main()
