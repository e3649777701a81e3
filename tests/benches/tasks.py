"""Times whole tasks: Whisper beside CTranslate2, the share that is not the model, and a JSON Schema's cost.

It needs pteron's wheel, ctranslate2 and models/requirements.txt. The folders are models/export.py's.
"""

import argparse
import json
import statistics
import tempfile
import time
import wave
from pathlib import Path

import ctranslate2
import numpy as np
import pteron
import transformers

ROUNDS = 7
TEXT = {"type": "string"}
PERSON = {"name": TEXT, "age": {"type": "integer"}, "city": TEXT, "hobbies": {"type": "array", "items": TEXT}}
SCHEMA = {"type": "object", "properties": PERSON, "required": list(PERSON)}


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def whisper(folder, name, clip, threads):
    """Both go from a 16 kHz WAV file to text, greedily and in float32."""
    ours, processor = pteron.Model(folder, threads=threads), transformers.AutoProcessor.from_pretrained(name)
    with tempfile.TemporaryDirectory() as converted:
        ctranslate2.converters.TransformersConverter(name).convert(
            converted, quantization="float32", force=True
        )
        peer = ctranslate2.models.Whisper(converted, compute_type="float32", intra_threads=threads)
    prompt = [["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]]

    def theirs():
        with wave.open(str(clip)) as file:
            samples = np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32_768
        features = np.ascontiguousarray(processor(samples, sampling_rate=16_000).input_features, np.float32)
        (result,) = peer.generate(ctranslate2.StorageView.from_array(features), prompt, beam_size=1)
        return processor.decode(result.sequences_ids[0], skip_special_tokens=True)

    rows = []
    for _ in range(ROUNDS):
        # Another sound in between, so that nothing of the last round's is kept.
        ours.transcribe(np.sin(np.arange(16_000.0)) * np.linspace(0, 0.3, 16_000) ** 2, rate=16_000)
        (transcript, own), (text, other) = timed(lambda: ours.transcribe(clip, language="en")), timed(theirs)
        assert transcript.text == text, (transcript.text, text)
        rows.append((own, other, other / own, 1 - transcript.model_seconds / own))
    own, other, ratio, rest = map(statistics.median, zip(*rows, strict=True))
    print(f"whisper, {threads}: {own:.3f} s, CTranslate2 {other:.3f}, {ratio:.2f}x; not the model {rest:.1%}")


def chat(folder, threads):
    model, rows, fitting = pteron.Model(folder, threads=threads), [], 0

    def ask(seed, **settings):
        return timed(
            lambda: model.generate("Describe a person in JSON.", chat=True, seed=seed, **settings).reply()
        )

    def never_ends(_, logits):
        logits[:16] = -np.inf

    ask(0, max_tokens=1)
    first = ask(0, json_schema={"const": 1})[1] - ask(0, json_schema={"const": 1})[1]
    for seed in range(10):
        held, held_time = ask(seed, json_schema=SCHEMA)
        fitting += list(json.loads(held.text)) == list(PERSON)
        # As many tokens, so that the cache is as long. Only the hook's own time is left out.
        free, _ = ask(seed, max_tokens=held.new_tokens, on_logits=never_ends)
        free_time = free.prompt_seconds + free.decode_seconds
        rows.append(
            (free_time / free.new_tokens / (held_time / held.new_tokens), 1 - free.model_seconds / free_time)
        )
    speed, rest = map(statistics.median, zip(*rows, strict=True))
    print(f"chat, {threads}: not the model {rest:.1%}; {fitting} of 10 fit, at {speed:.0%} of the speed")
    print(f"  the first constraint takes {1e3 * first:.0f} ms more")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("whisper", type=Path)
    parser.add_argument("clip", type=Path, help="English speech of under 30 seconds, as 16 kHz mono WAV")
    parser.add_argument(
        "chat", type=Path, help="a model whose special tokens are among its first 16, as SmolLM2's"
    )
    parser.add_argument("--name", default="openai/whisper-tiny")
    args = parser.parse_args()
    for threads in (1, 2):
        whisper(args.whisper, args.name, args.clip, threads)
        chat(args.chat, threads)


if __name__ == "__main__":
    main()
