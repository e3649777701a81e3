import os
from collections.abc import Callable, Sequence
from typing import Any, final

from ._options import Limits

__all__ = [
    "TOP",
    "VERSION",
    "Audio",
    "Bundle",
    "EtDump",
    "Job",
    "Model",
    "NamedData",
    "Optimizer",
    "Options",
    "Picture",
    "Program",
    "Runner",
    "Snapshot",
    "Trainer",
    "backend_names",
    "operator_names",
]

TOP: int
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
        device: str,
        placement: str,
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
    def run(
        self, index: int, inputs: tuple[object, ...], torch: bool, dump: EtDump | None = None
    ) -> list[Any]: ...
    def verify(
        self, index: int, bundle: Bundle, case: int, rtol: float, atol: float, torch: bool
    ) -> list[Any]: ...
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

@final
class Bundle:
    def __new__(cls, file: bytes) -> Bundle: ...
    def program(self) -> bytes: ...

@final
class EtDump:
    def __new__(cls) -> EtDump: ...
    def save(self, path: str | os.PathLike[str]) -> None: ...

@final
class Trainer:
    def __new__(cls, program: Program, method: str, options: Options) -> Trainer: ...
    def parameters(self, torch: bool) -> dict[str, Any]: ...
    def set_parameters(self, parameters: Sequence[tuple[str, object]]) -> None: ...
    def forward_backward(
        self, inputs: tuple[object, ...], torch: bool
    ) -> tuple[list[Any], dict[str, Any]]: ...
    def save(self, path: str | os.PathLike[str]) -> None: ...

@final
class Optimizer:
    @staticmethod
    def sgd(rate: float, momentum: float, dampening: float, decay: float, nesterov: bool) -> Optimizer: ...
    @staticmethod
    def adamw(rate: float, betas: tuple[float, float], epsilon: float, decay: float) -> Optimizer: ...
    def step(self, all: Sequence[tuple[str, str, object, object]], torch: bool) -> dict[str, Any]: ...

@final
class Picture:
    def __new__(cls, source: str | bytes, size: tuple[int, int] | None) -> Picture: ...

@final
class Audio:
    def __new__(cls, source: str | bytes) -> Audio: ...
    @staticmethod
    def of(samples: Any, rate: int, channels: int) -> Audio: ...

@final
class Model:
    def __new__(cls, folder: str | list[tuple[str, bytes]], options: Options) -> Model: ...
    @property
    def task(self) -> str: ...
    def generate(
        self, prompt: str, is_messages: bool, images: list[Picture], audio: list[Audio], settings: str
    ) -> Job: ...
    def transcribe(self, audio: Audio, settings: str) -> Job: ...
    def embed(self, texts: list[str]) -> Job: ...
    def classify(self, picture: Picture, top: int) -> Job: ...
    def cancel(self) -> None: ...

@final
class Job:
    def next(self) -> tuple[str, Any]: ...
    def pause_at_logits(self) -> None: ...
    def set_logits(self, logits: Any) -> None: ...
    def feed(self, samples: Any) -> None: ...
    def progress(self) -> float | None: ...
    def format(self, format: str) -> str: ...
