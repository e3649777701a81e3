"""The export side of custom_backend.rs and plugin.c: lowers element-wise functions to `ChainBackend`."""

from pathlib import Path

import torch
from executorch.exir import to_edge_transform_and_lower
from executorch.exir.backend.backend_details import BackendDetails, PreprocessResult
from executorch.exir.backend.compile_spec_schema import CompileSpec
from executorch.exir.backend.partitioner import DelegationSpec, Partitioner, PartitionResult
from executorch.exir.dialects._ops import ops
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram

FUNCTIONS = {ops.edge.aten.sin.default: "sin", ops.edge.aten.exp.default: "exp"}


class ChainBackend(BackendDetails):
    """The name of this class is the backend's id."""

    @staticmethod
    def preprocess(edge_program: ExportedProgram, compile_specs: list[CompileSpec]) -> PreprocessResult:
        names = [FUNCTIONS[node.target] for node in edge_program.graph.nodes if node.op == "call_function"]
        return PreprocessResult(processed_bytes=" ".join(names).encode())


class ChainPartitioner(Partitioner):
    """Nodes with the same tag become one delegate."""

    def partition(self, exported_program: ExportedProgram) -> PartitionResult:
        tags = {}
        for node in exported_program.graph.nodes:
            if (
                node.target in FUNCTIONS
                and node.meta["val"].dtype == node.args[0].meta["val"].dtype == torch.float32
            ):
                # A chain goes on only while nothing else needs the value in the middle.
                source = node.args[0]
                tag = source.meta.get("delegation_tag", node.name) if len(source.users) == 1 else node.name
                node.meta["delegation_tag"] = tag
                tags[tag] = DelegationSpec(ChainBackend.__name__, [])
        return PartitionResult(exported_program, tags)


class Model(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.sin().exp() + x


def main() -> None:
    exported = torch.export.export(Model(), (torch.ones(4),), dynamic_shapes=({0: Dim("length", max=8)},))
    # The second file is not lowered. It gives the test kit the right answers.
    for suffix, partitioners in ((".pte", [ChainPartitioner()]), (".reference.pte", [])):
        program = to_edge_transform_and_lower(exported, partitioner=partitioners).to_executorch()
        Path(__file__).with_suffix(suffix).write_bytes(program.buffer)


if __name__ == "__main__":
    main()
