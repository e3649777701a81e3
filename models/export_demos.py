"""Exports the two smallest reference programs to models/demo/."""

from pathlib import Path

import torch
from executorch.exir import to_edge
from executorch.exir.lowered_backend_module import LoweredBackendModule
from torch import Tensor, nn

FOLDER = Path(__file__).parent / "demo"


class Sine(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.sin()


class Sum(nn.Module):
    def forward(self, x: Tensor, y: Tensor) -> list[Tensor]:
        return [x + y]


class ScaledSum(nn.Module):
    """(a + b) * scale, where `backend_demo` does the sum and an ordinary kernel the product."""

    def __init__(self) -> None:
        super().__init__()
        edge = to_edge(torch.export.export(Sum(), rows(2))).exported_program()
        self.sum = LoweredBackendModule(edge, "backend_demo", b"basic_module_add", [])

    def forward(self, a: Tensor, b: Tensor, scale: Tensor) -> Tensor:
        return self.sum(a, b)[0] * scale


def rows(count: int) -> tuple[Tensor, ...]:
    return tuple(torch.ones(1, 3) for _ in range(count))


def save(name: str, module: nn.Module, inputs: tuple[Tensor, ...]) -> None:
    program = to_edge(torch.export.export(module, inputs, strict=True)).to_executorch()
    (FOLDER / f"{name}.pte").write_bytes(program.buffer)


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    save("basic_sin_max", Sine(), (torch.ones(100),))
    save("composite_delegate", ScaledSum(), rows(3))


if __name__ == "__main__":
    main()
