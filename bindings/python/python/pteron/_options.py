"""How a method is loaded."""

import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Literal, SupportsIndex, TypeAlias

from . import _native
from ._backend import Backend, adapt
from ._errors import InvalidInputError

BackendOptions: TypeAlias = Mapping[str, Mapping[str, object]]
Precision: TypeAlias = Literal["file", "bf16"]
Placement: TypeAlias = Literal["auto", "all"]
Kernels: TypeAlias = Mapping[str, Callable[..., object]]


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Caps on what one method may use. None is the default, which is above what real models need."""

    max_memory: int | None = None
    """The most bytes that the method's arenas may take, and the most that a kernel may ask for."""
    timeout: float | None = None
    """The seconds that one run may take. It is checked between steps."""
    loop_fuel: int | None = None
    """The most instructions that one run may take in loops and nested programs."""
    max_nesting: int | None = None
    """How deeply programs may be nested inside delegates."""
    max_values: int | None = None
    """The most values in the method's table."""
    max_rank: int | None = None
    """The most axes of a tensor in the file."""

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.name != "timeout":
                _check_count(field.name, getattr(self, field.name))
        if self.timeout is not None and not self.timeout >= 0:
            raise InvalidInputError(f"timeout is {self.timeout}, but must be a number of seconds")


def _check_count(name: str, value: SupportsIndex | None) -> None:
    if value is None:
        return
    if not isinstance(value, SupportsIndex):
        raise TypeError(f"{name} must be an int, not {type(value).__name__}")
    if not 0 <= operator.index(value) < 2**64:
        raise InvalidInputError(f"{name} is {value}, but must not be negative, nor take over 64 bits")


def to_native(
    data_keys: Sequence[str],
    threads: int | None,
    optimize: bool,
    precision: Precision,
    seed: int,
    limits: Limits | None,
    weight_cache: str | os.PathLike[str] | None,
    backends: Mapping[str, Backend] | None,
    backend_options: BackendOptions | None,
    kernels: Kernels | None,
    plugins: Iterable[str | os.PathLike[str]],
    device: str = "cpu",
    placement: Placement = "auto",
) -> _native.Options:
    backends, backend_options, kernels = backends or {}, backend_options or {}, kernels or {}
    _check_count("threads", threads)
    _check_count("seed", seed)
    if precision not in ("file", "bf16"):
        raise InvalidInputError(f'precision is {precision!r}, but must be "file" or "bf16"')
    if not isinstance(limits, Limits | None):
        raise TypeError(f"limits must be a pteron.Limits, not {type(limits).__name__}")
    for name, function in [*backends.items(), *kernels.items()]:
        if not callable(function):
            raise TypeError(f'"{name}" needs a function or a class, not {type(function).__name__}')
    return _native.Options(
        device=device,
        placement=placement,
        threads=threads,
        optimize=bool(optimize),
        bf16=precision == "bf16",
        seed=seed,
        limits=limits or Limits(),
        weight_cache=weight_cache,
        backend_options=[
            (name, key, str(value).lower() if isinstance(value, bool) else str(value))
            for name, options in backend_options.items()
            for key, value in options.items()
        ],
        backends=[
            (name, adapt(backend, backend_options.get(name, {}))) for name, backend in backends.items()
        ],
        data_keys=data_keys if backends else [],
        kernels=list(kernels.items()),
        plugins=[plugins] if isinstance(plugins, str | os.PathLike) else list(plugins),
    )
