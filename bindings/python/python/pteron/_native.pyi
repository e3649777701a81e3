import os
from collections.abc import Callable, Sequence
from typing import Any, final

from ._options import Limits

__all__ = [
    "VERSION",
    "NamedData",
    "Options",
    "Program",
    "Runner",
    "Snapshot",
    "backend_names",
    "operator_names",
]

VERSION: str

def operator_names() -> list[str]:
    """The names of the built-in operators."""

def backend_names() -> list[str]:
    """The ids of the built-in backends."""

@final
class Snapshot:
    """A copy of a method's or a group's state. It lives in this process only."""

    @property
    def nbytes(self) -> int:
        """The size of the copy, in bytes."""

@final
class NamedData:
    def get(self, key: str) -> bytes | None: ...

@final
class Options:
    def __new__(
        cls,
        *,
        threads: int | None,
        optimize: bool,
        bf16: bool,
        seed: int,
        limits: Limits,
        weight_cache: str | os.PathLike[str] | None,
        backend_options: Sequence[tuple[str, str, str]],
        backends: Sequence[tuple[str, Callable[[bytes, list[tuple[str, bytes]], NamedData], object]]],
        data_keys: Sequence[str],
        kernels: Sequence[tuple[str, Callable[..., object]]],
        plugins: Sequence[str | os.PathLike[str]],
    ) -> Options: ...

@final
class Runner:
    def run(self, index: int, inputs: tuple[object, ...], torch: bool) -> list[Any]: ...
    def reset(self) -> None: ...
    def snapshot(self) -> Snapshot: ...
    def restore(self, snapshot: Snapshot) -> None: ...
    def cancel(self) -> None: ...

@final
class Program:
    def __new__(cls, source: bytes | str, data: Sequence[bytes | str], mmap: bool) -> Program: ...
    def method_names(self) -> list[str]: ...
    def data_keys(self) -> list[str]: ...
    def meta(self, name: str) -> dict[str, Any]: ...
    def method(self, name: str, options: Options) -> Runner: ...
    def group(self, names: Sequence[str], options: Options) -> Runner: ...
