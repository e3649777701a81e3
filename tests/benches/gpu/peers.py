"""Times pteron on a GPU beside ONNX Runtime's WebGPU provider and ncnn on Vulkan.

    python tests/benches/gpu/peers.py target/release/pteron FOLDER [PATTERN]

For each MODEL.FLOW.pte whose name matches, the folder has its calls in MODEL.FLOW.case. It may have
MODEL.onnx, and MODEL.ncnn.param with MODEL.ncnn.bin. A language model's ONNX file is from onnxruntime-genai's
builder, with its genai_config.json as MODEL.json. This needs numpy, safetensors, onnxruntime,
onnxruntime-ep-webgpu and ncnn.

A time is the best round's median, in milliseconds, from inputs on the host to outputs on the host. The
engines take turns. A language model's first call is its prompt, and its last is one token.
"""

import argparse
import contextlib
import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import ncnn
import numpy as np
import onnxruntime as ort
import onnxruntime_ep_webgpu as webgpu
from safetensors.numpy import load_file

Calls = list[list[np.ndarray]]
Engine = Callable[[], dict[str, float]]
"""Runs one round, and gives the time of each kind of call that it has."""

ROUND_SECONDS = 0.25
CACHE_TOKENS = 1024


def read_calls(path: Path) -> Calls:
    calls: dict[int, dict[int, np.ndarray]] = {}
    for name, tensor in load_file(path).items():
        side, call, position = name.split(".")
        if side == "in":
            calls.setdefault(int(call), {})[int(position)] = tensor
    return [[inputs[position] for position in sorted(inputs)] for _, inputs in sorted(calls.items())]


def median_of(run: Callable[[], object]) -> float:
    run()
    times: list[float] = []
    while sum(times) < ROUND_SECONDS or len(times) < 3:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def timing(**runs: Callable[[], object]) -> Engine:
    return lambda: {kind: median_of(run) for kind, run in runs.items()}


def pteron(command: list[str], program: Path, is_language_model: bool, iterations: int) -> Engine:
    def one_round() -> dict[str, float]:
        files = [str(program), "--calls", str(program.with_suffix(".case"))]
        output = subprocess.check_output([*command, *files, "--iterations", str(iterations), "--json"])
        calls = [statistics.median(call) for call in zip(*json.loads(output)["runs_ms"][1:], strict=True)]
        return {"prompt": calls[0], "token": calls[-1]} if is_language_model else {"run": calls[0]}

    return one_round


def session_of(model: Path, **settings: str) -> Any:
    options = ort.SessionOptions()
    options.log_severity_level = 4
    devices = [device for device in ort.get_ep_devices() if device.ep_name == webgpu.get_ep_name()]
    options.add_provider_for_devices(devices[:1], {"validationMode": "disabled", **settings})
    return ort.InferenceSession(str(model), sess_options=options)


def on_device(session: Any, tensor: np.ndarray) -> Any:
    value = session.create_ortvalue_from_shape_and_type(list(tensor.shape), tensor.dtype.type, "webgpu")
    value.update_inplace(tensor)
    return value


def onnx_call(model: Path, inputs: list[np.ndarray], captures: bool) -> Callable[[], object]:
    """The inputs that are left over are caches, which stay on the GPU and are updated in place.

    Graph capture needs every node on the GPU, and inputs and outputs that stay in one place there.
    """
    session = session_of(model, enableGraphCapture=str(int(captures)))
    given = dict(zip((info.name for info in session.get_inputs()), inputs, strict=False))
    names = [info.name for info in session.get_outputs() if not info.name.startswith("present")]
    caches = [info for info in session.get_inputs() if info.name not in given]
    if not captures and not caches:
        return lambda: session.run(None, given)
    binding, held = session.io_binding(), []
    for info in caches:
        depth = json.loads(model.with_suffix(".json").read_text())["model"]["decoder"]["head_size"]
        held.append(on_device(session, np.zeros((1, info.shape[1], CACHE_TOKENS, depth), np.float16)))
        binding.bind_ortvalue_input(info.name, held[-1])
        binding.bind_ortvalue_output(info.name.replace("past_key_values", "present"), held[-1])
    if not captures:
        binding.bind_output(names[0])

        def run() -> None:
            for name, tensor in given.items():
                binding.bind_cpu_input(name, tensor)
            session.run_with_iobinding(binding)

        return run

    if caches:
        shapes = [np.zeros((1, 1, session.get_outputs()[0].shape[-1]), np.float16)]
    else:
        shapes = session_of(model).run(names, given)
    sources = [on_device(session, tensor) for tensor in inputs]
    results = [on_device(session, np.zeros_like(tensor)) for tensor in shapes]
    for name, source in zip(given, sources, strict=True):
        binding.bind_ortvalue_input(name, source)
    for name, result in zip(names, results, strict=True):
        binding.bind_ortvalue_output(name, result)

    def replay() -> list[np.ndarray]:
        for source, tensor in zip(sources, inputs, strict=True):
            source.update_inplace(tensor)
        session.run_with_iobinding(binding)
        return [result.numpy() for result in results]

    replay()
    if not replay()[0].any():
        raise RuntimeError("its replay wrote nothing")
    return replay


def onnx_runtime(model: Path, calls: Calls, is_language_model: bool, captures: bool) -> Engine:
    if not is_language_model:
        return timing(run=onnx_call(model, calls[0], captures))

    def call(tokens: np.ndarray, position: np.ndarray) -> Callable[[], object]:
        mask = np.ones((1, position.item() + tokens.size), np.int64)
        return onnx_call(model, [tokens, mask], captures)

    return timing(token=call(*calls[-1]), **({} if captures else {"prompt": call(*calls[0])}))


def ncnn_vulkan(model: Path, calls: Calls, kind: str, is_half: bool) -> Engine:
    """A text model starts after its embedding, so it gets as many rows of features as the call has tokens."""
    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    if not is_half:
        net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    if net.load_param(str(model)) or net.load_model(str(model.with_suffix(".bin"))):
        raise RuntimeError("it did not load")
    tensor = calls[-1 if kind == "token" else 0][0]
    if tensor.dtype.kind == "i":
        width = re.search(r"^(?:Layer|RMS)Norm .* 0=(\d+)", model.read_text(), re.MULTILINE)
        tensor = np.random.default_rng(0).random((*tensor.shape, int(width[1] if width else 0)), np.float32)

    def run() -> None:
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(tensor[0]))
            if extractor.extract("out0")[0]:
                raise RuntimeError("it did not run")

    return timing(**{kind: run})


def peers(stem: Path, calls: Calls, is_language_model: bool) -> Iterator[tuple[str, Engine]]:
    onnx, param = stem.with_suffix(".onnx"), stem.with_suffix(".ncnn.param")
    kind = "token" if is_language_model else "run"
    for name, captures in ("ONNX Runtime", False), ("with graph capture", True):
        if onnx.exists():
            with reporting(f"{stem.name}, {name}"):
                yield name, onnx_runtime(onnx, calls, is_language_model, captures)
    for name, is_half in ("ncnn, f32", False), ("ncnn, f16", True):
        if param.exists():
            with reporting(f"{stem.name}, {name}"):
                yield name, ncnn_vulkan(param, calls, kind, is_half)


@contextlib.contextmanager
def reporting(label: str) -> Iterator[None]:
    """A peer that cannot run a model leaves a gap, and says why."""
    try:
        yield
    except Exception as error:
        print(f"{label}: {' '.join(str(error).split())[:200]}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pteron")
    parser.add_argument("folder", type=Path)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--iterations", type=int, default=100, help="of pteron, in each round")
    args = parser.parse_args()
    ort.register_execution_provider_library("webgpu", webgpu.get_library_path())
    programs = sorted(path for path in args.folder.glob("*.pte") if re.search(args.pattern, path.stem))
    command = [args.pteron, "bench", "--device", args.device]
    for model in dict.fromkeys(program.name.split(".")[0] for program in programs):
        flows = [program for program in programs if program.name.startswith(f"{model}.")]
        calls = read_calls(flows[0].with_suffix(".case"))
        is_language_model = (args.folder / f"{model}.json").exists()
        engines = dict(peers(args.folder / model, calls, is_language_model))
        for flow in flows:
            engines[f"pteron, {flow.suffixes[0][1:]}"] = pteron(
                command, flow, is_language_model, args.iterations
            )
        best: dict[str, dict[str, float]] = {}
        for _ in range(args.rounds):
            for name, engine in engines.items():
                with reporting(f"{model}, {name}"):
                    for kind, milliseconds in engine().items():
                        times = best.setdefault(kind, {})
                        times[name] = min(milliseconds, times.get(name, milliseconds))
        for kind, times in best.items():
            print(
                f"{model}, {kind}: " + "; ".join(f"{name} {own:.3f}" for name, own in times.items()),
                flush=True,
            )


if __name__ == "__main__":
    main()
