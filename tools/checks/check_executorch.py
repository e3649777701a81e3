"""Checks that ExecuTorch takes what pteron writes: reference models, stages, an ETDump and rewritten cases.

The folders are those that the `check_corpus` example saved. Cases that ExecuTorch fails anyway are skipped.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import cases
import executorch.extension.llm.custom_ops.custom_ops
import executorch.kernels.quantized  # noqa: F401 (both register their kernels)
import torch
from executorch.devtools import Inspector
from executorch.exir._serialize import _deserialize_pte_binary
from executorch.runtime import Runtime
from safetensors.torch import load_file


class Checker:
    def __init__(self, command: str, folder: Path) -> None:
        self.command, self.folder = command, folder

    def pteron(self, *arguments: object) -> str:
        command = [self.command, *map(str, arguments)]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def load(self, program: Path, name: str = "forward", data: Path | None = None) -> Any:
        """A function from inputs by position to a list of outputs."""
        loaded = Runtime.get().load_program(program, data_path=data)
        methods = json.loads(self.pteron("inspect", program, "--json"))["methods"]
        signature = next(method["inputs"] for method in methods if method["name"] == name)
        method = loaded.load_method(name)

        def argument(info: dict[str, Any], tensor: torch.Tensor | None) -> Any:
            if tensor is None or info["kind"] != "tensor":
                return info.get("value") if tensor is None else tensor.item()
            return torch.empty_permuted(tensor.shape, info["dim_order"], dtype=tensor.dtype).copy_(tensor)

        return lambda inputs, _=loaded: method.execute(
            [argument(info, inputs.get(position)) for position, info in enumerate(signature)]
        )

    def export(self, name: str) -> tuple[Path, dict[int, torch.Tensor], list[torch.Tensor]]:
        """A reference model, its example inputs, and pteron's results."""
        model, calls, results = (
            self.folder / file for file in ("m.pte", "in.safetensors", "out.safetensors")
        )
        self.pteron("models", "export", name, "-o", model, "--calls", calls)
        self.pteron("run", model, "--calls", calls, "-o", results)
        inputs = {int(key.split(".")[2]): tensor.clone() for key, tensor in load_file(calls).items()}
        return model, inputs, [tensor.clone() for _, tensor in sorted(load_file(results).items())]

    def reference_model(self, name: str) -> None:
        model, inputs, expected = self.export(name)
        torch.testing.assert_close(list(self.load(model)(inputs)), expected, rtol=1e-4, atol=1e-5)
        assert _deserialize_pte_binary(model.read_bytes()).program.execution_plan[0].name == "forward"

    def stages(self, name: str, cuts: str) -> None:
        """Follows the manifest."""
        model, inputs, expected = self.export(name)
        self.pteron("split", model, "--at", cuts, "-o", self.folder)
        manifest = json.loads((self.folder / "manifest.json").read_text())
        named = {manifest["inputs"][position]: tensor for position, tensor in inputs.items()}
        for stage in manifest["stages"]:
            outputs = self.load(self.folder / stage["file"])(dict(enumerate(map(named.get, stage["inputs"]))))
            named.update(zip(stage["outputs"], outputs, strict=True))
        torch.testing.assert_close(
            [named[name] for name in manifest["outputs"]], expected, rtol=1e-4, atol=1e-5
        )

    def etdump(self, model: Path, *flags: str) -> None:
        self.pteron("run", model, "--etdump_path", self.folder / "run.etdp", *flags)
        table = Inspector(etdump_path=str(self.folder / "run.etdp")).to_dataframe()
        names = set(table["event_name"])
        assert "Method::execute" in names and names & {"OPERATOR_CALL", "DELEGATE_CALL"}, names
        assert all(time >= 0 for times in table["raw"] for time in times)

    def case(self, case: cases.Case) -> None:
        run = self.load(case.program, case.method, case.data)
        for inputs, outputs in case.calls():
            results = run(inputs)
            for position, expected in outputs.items():
                difference = case.difference(cases.as_tensor(results[position]), expected)
                assert difference is None, f"output {position}: {difference}"


def main() -> int:
    arguments = cases.parser(__doc__).parse_args()
    found = [c for c in cases.find(arguments.folders, arguments.only) if c.metadata.get("peer") == "pass"]
    with tempfile.TemporaryDirectory() as folder:
        checker, failures = Checker(arguments.pteron, Path(folder)), 0
        models = [line.split()[0] for line in checker.pteron("models", "list").splitlines()]
        # ExecuTorch has no backend_demo.
        checks: list[Any] = [
            (checker.reference_model, name) for name in models if name != "composite_delegate"
        ]
        checks += [(checker.stages, "emformer", "5,16,30"), (checker.stages, "repeat", "1,2")]
        delegated = Path(__file__).parents[2] / "tests/fixtures/residual.xnnpack.pte"
        checks += [(checker.etdump, delegated), (checker.etdump, delegated, "--no-optimize")]
        checks += [(checker.case, case) for case in found]
        for check, subject, *rest in checks:
            try:
                check(subject, *rest)
            except Exception as error:
                failures += 1
                print(
                    f"FAIL {check.__name__} {getattr(subject, 'path', subject)}: {error!r:.300}", flush=True
                )
    print(
        f"{len(checks) - failures} of {len(checks)} checks passed, of which {len(found)} are rewritten cases"
    )
    return 1 if failures or (arguments.folders and not found) else 0


if __name__ == "__main__":
    sys.exit(main())
