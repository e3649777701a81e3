"""What the checks share: finding cases, and comparing results with their expected values.

A case is NAME.pte with NAME.case: a safetensors file in which `in.C.P` is input P of call C and `out.C.P` the
expected output. Its metadata has `method`, perhaps `data`, and either `rtol` and `atol` or `min_snr_db`.
"""

import argparse
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open


class Case:
    def __init__(self, path: Path) -> None:
        self.path, self.program = path, path.with_suffix(".pte")
        with safe_open(path, "pt") as file:
            self.metadata: dict[str, str] = file.metadata()
        self.method = self.metadata["method"]
        self.data = path.with_name(self.metadata["data"]) if "data" in self.metadata else None

    def calls(self) -> Iterator[tuple[dict[int, torch.Tensor], dict[int, torch.Tensor]]]:
        """The inputs and the expected outputs of each call, by position."""
        with safe_open(self.path, "pt") as file:
            names = file.keys()
            tensors = {tuple(name.split(".")): file.get_tensor(name) for name in names}
        for call in sorted({key[1] for key in tensors}, key=int):
            inputs, outputs = (
                {int(key[2]): tensor for key, tensor in tensors.items() if key[:2] == (side, call)}
                for side in ("in", "out")
            )
            yield inputs, outputs

    def difference(self, got: torch.Tensor, expected: torch.Tensor) -> str | None:
        if (got.dtype, got.shape) != (expected.dtype, expected.shape):
            return f"{got.dtype} {list(got.shape)}, expected {expected.dtype} {list(expected.shape)}"
        if not (got.is_floating_point() or got.is_complex()) and "min_snr_db" not in self.metadata:
            return None if torch.equal(got, expected) else "integers differ"
        got, expected = got.to(torch.complex128), expected.to(torch.complex128)
        if "min_snr_db" in self.metadata:
            allowed = expected.norm() / 10 ** (float(self.metadata["min_snr_db"]) / 20)
            return None if (got - expected).norm() <= allowed else "too much noise"
        rtol, atol = (float(self.metadata.get(key, 0)) for key in ("rtol", "atol"))
        close = torch.isclose(got, expected, rtol, atol, equal_nan=True) | (got == expected)
        return None if close.all() else f"{got[~close][0].real}, expected {expected[~close][0].real}"


def as_tensor(value: Any) -> torch.Tensor:
    return torch.as_tensor(value, dtype=torch.float64 if isinstance(value, float) else None)


def parser(description: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description)
    result.add_argument("folders", nargs="*", type=Path, help="where to look for cases")
    result.add_argument("--only", default="", help="a regular expression that their paths must match")
    result.add_argument("--pteron", default="target/release/pteron", help="the command")
    return result


def find(folders: Sequence[Path], pattern: str) -> list[Case]:
    paths = (path for folder in folders for path in sorted(folder.rglob("*.case")))
    return [Case(path) for path in paths if re.search(pattern, str(path))]
