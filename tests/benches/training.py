"""Times a training step in ExecuTorch and in pteron, in turns. Usage: python training.py PTERON"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.extension.pybindings.portable_lib import _unsafe_reset_threadpool
from executorch.extension.training import _load_for_executorch_for_training, get_sgd_optimizer
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.export.experimental import _export_forward_backward

ROUNDS, STEPS, RATE = 3, 20, 0.05


class WithLoss(nn.Sequential):
    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(super().forward(x), labels)


def models() -> dict[str, tuple[nn.Module, Tensor]]:
    convolutions = [nn.Conv2d(3, 16, 3, 2, 1), nn.ReLU(), nn.Conv2d(16, 32, 3, 2, 1), nn.ReLU(), nn.Flatten()]
    return {
        "head": (WithLoss(nn.Linear(1280, 10)), torch.randn(32, 1280)),
        "mlp": (WithLoss(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10)), torch.randn(32, 784)),
        "cnn": (WithLoss(*convolutions, nn.Linear(2048, 10)), torch.randn(16, 3, 32, 32)),
    }


def executorch(path: Path, batch: tuple[Tensor, Tensor]) -> tuple[float, list[float]]:
    module = _load_for_executorch_for_training(str(path))
    module.forward_backward("forward", batch)
    optimizer, losses, start = get_sgd_optimizer(module.named_parameters(), RATE), [], time.perf_counter()
    for _ in range(STEPS):
        losses.append(float(module.forward_backward("forward", batch)[0]))
        optimizer.step(module.named_gradients())
    return (time.perf_counter() - start) / STEPS, losses


def pteron(path: Path) -> tuple[float, list[float]]:
    """The command's time includes its first step, so it takes more of them."""
    flags = [
        "--calls",
        path.with_name("batch.safetensors"),
        "-o",
        path.with_suffix(".ptd"),
        "--threads=1",
        "--json",
    ]
    command = [sys.argv[1], "train", path, f"--epochs={10 * STEPS}", f"--learning-rate={RATE}", *flags]
    report = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    return report["seconds"] / report["steps"], report["losses"][:STEPS]


def main(folder: Path) -> None:
    torch.manual_seed(0)
    _unsafe_reset_threadpool(1)
    for name, (model, x) in models().items():
        batch, path = (x, torch.randint(10, x.shape[:1])), folder / "train.pte"
        save_file({"in.0.0": batch[0], "in.0.1": batch[1]}, folder / "batch.safetensors")
        flows = {
            "portable": [],
            "xnnpack": [XnnpackPartitioner(force_non_static_weights_for_f32_linear=True)],
        }
        if x.dim() > 2:
            del flows["xnnpack"]  # ExecuTorch cannot load a delegated convolution whose weights change.
        for flow, partitioners in flows.items():
            joint = _export_forward_backward(torch.export.export(model, batch, strict=True))
            path.write_bytes(
                to_edge_transform_and_lower(joint, partitioner=partitioners).to_executorch().buffer
            )
            rounds = [(executorch(path, batch), pteron(path)) for _ in range(ROUNDS)]
            (theirs, expected), (ours, losses) = map(min, zip(*rounds, strict=True))
            torch.testing.assert_close(losses, expected, rtol=1e-3, atol=1e-3)
            times = f"ExecuTorch {theirs * 1e3:7.2f} ms, pteron {ours * 1e3:6.2f} ms"
            print(f"{name:5} {flow:9} {times}: {theirs / ours:.1f}x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
