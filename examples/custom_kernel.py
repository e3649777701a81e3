"""The export side of custom_kernel.rs: a model that calls an operator of its own."""

from pathlib import Path

import torch
from executorch.exir import to_edge_transform_and_lower
from torch import Tensor, nn

library = torch.library.Library("example", "DEF")
library.define("shrink(Tensor x, float by) -> Tensor")
# The file names this variant, which writes into memory that the exporter planned.
library.define("shrink.out(Tensor x, float by, *, Tensor(a!) out) -> Tensor(a!)")
library.impl("shrink", lambda x, by: x - x.clamp(-by, by), "CompositeExplicitAutograd")


class Model(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.example.shrink(x + x, 1.5)


def main() -> None:
    program = to_edge_transform_and_lower(torch.export.export(Model(), (torch.ones(4),))).to_executorch()
    Path(__file__).with_suffix(".pte").write_bytes(program.buffer)


if __name__ == "__main__":
    main()
