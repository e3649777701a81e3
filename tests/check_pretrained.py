"""Exports a pretrained model for each task with models/export.py, and compares the command with Transformers.

It needs models/requirements.txt, espeak-ng and ffmpeg. A model that is in the folder already is kept.
"""

import argparse
import json
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import timm
import torch
import transformers as hf
from PIL import Image

ROOT = Path(__file__).parents[1]


def generate(ask, name, folder):
    is_t5, tokenizer = "t5" in name, hf.AutoTokenizer.from_pretrained(name)
    model = (hf.AutoModelForSeq2SeqLM if is_t5 else hf.AutoModelForCausalLM).from_pretrained(name)
    for prompt in (
        "translate English to French: The café opens at nine.",
        "summarize: " + "It rained. " * 60,
    ):
        inputs = tokenizer(prompt, return_tensors="pt")
        tokens = model.generate(**inputs, max_new_tokens=20, do_sample=False)[0]
        expected = tokenizer.decode(
            tokens[0 if is_t5 else inputs.input_ids.shape[1] :], skip_special_tokens=True
        )
        found = ask("generate", "--prompt", prompt, "--temperature", "0", "--max-tokens", "20")["text"]
        assert found == expected, (found, expected)


def transcribe(ask, name, folder):
    model, processor = (
        hf.AutoModelForSpeechSeq2Seq.from_pretrained(name),
        hf.AutoProcessor.from_pretrained(name),
    )
    spoken, clip, ffmpeg = (
        folder / "spoken.wav",
        folder / "clip.wav",
        ["ffmpeg", "-loglevel", "error", "-y", "-i"],
    )
    for voice, text in [
        ("en", "Remember to buy milk and bread."),
        ("de", "Guten Morgen, wie geht es dir heute?"),
    ]:
        subprocess.run(["espeak-ng", "-v", voice, "-s", "140", "-w", spoken, text], check=True)
        subprocess.run([*ffmpeg, spoken, "-ar", "16000", clip], check=True)
        with wave.open(str(clip)) as file:
            samples = np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32_768
        features = processor(samples, sampling_rate=16_000, return_tensors="pt").input_features
        language = processor.decode(model.detect_language(features)).strip("<|>")
        for options, settings in [([], {}), (["--translate"], {"task": "translate"})]:
            expected = processor.decode(model.generate(features, **settings)[0], skip_special_tokens=True)
            found = ask("transcribe", clip, *options)
            assert (found["text"], found["language"]) == (expected, language), (found, expected)
    subprocess.run([*ffmpeg[:-1], "-f", "lavfi", "-i", "anoisesrc=d=40:c=pink:a=0.1", clip], check=True)
    assert ask("transcribe", clip)["text"] == ""


def embed(ask, name, folder):
    model, tokenizer = hf.AutoModel.from_pretrained(name), hf.AutoTokenizer.from_pretrained(name)
    texts = ["Où est la gare ?", "", "Far longer than the model takes. " * 99]
    for text, found in zip(texts, ask("embed", *texts), strict=True):
        states = model(
            **tokenizer(text, truncation=True, max_length=256, return_tensors="pt")
        ).last_hidden_state
        np.testing.assert_allclose(found, torch.nn.functional.normalize(states.mean(1))[0], atol=1e-4)


def classify(ask, name, folder):
    picture = Image.open(ROOT / "docs/graph.png").convert("RGB")
    if name.startswith("timm/"):
        model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
        logits = model(
            timm.data.create_transform(**timm.data.resolve_model_data_config(model))(picture)[None]
        )
    else:
        pixels = hf.AutoImageProcessor.from_pretrained(name)(picture, return_tensors="pt")
        logits = hf.AutoModelForImageClassification.from_pretrained(name)(**pixels).logits
    odds, (best, *_) = logits[0].softmax(0), ask("classify", ROOT / "docs/graph.png")
    assert best["class"] == odds.argmax() and abs(best["probability"] - odds.max()) < 0.02, (best, odds.max())
    assert not best["label"].isdigit()


MODELS = {
    "openai/whisper-tiny": transcribe,
    "sentence-transformers/all-MiniLM-L6-v2": embed,
    "timm/resnet18.a1_in1k": classify,
    "microsoft/resnet-50": classify,
    "google-t5/t5-small": generate,
    "distilbert/distilgpt2": generate,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pteron", default=ROOT / "target/release/pteron")
    args = parser.parse_args()
    for name, check in MODELS.items():
        folder = args.folder / name.split("/")[1]
        if not (folder / "config.json").exists():
            subprocess.run([sys.executable, ROOT / "models/export.py", name, folder], check=True)

        def ask(command, *rest, folder=folder):
            return json.loads(subprocess.check_output([args.pteron, command, folder, *rest, "--json"]))

        with torch.no_grad():
            check(ask, name, folder)
        print(f"{name} agrees with Transformers", flush=True)


if __name__ == "__main__":
    main()
