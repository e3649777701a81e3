"""What a file says about a method."""

from dataclasses import dataclass
from typing import Any, TypeAlias


@dataclass(frozen=True)
class TensorInfo:
    """A tensor's type and shape."""

    dtype: str
    """PyTorch's name for the type of the elements, such as `float32`."""
    shape: tuple[int, ...]
    """The sizes. For a dynamic tensor, each axis's upper bound."""
    dim_order: tuple[int, ...]
    """The axes as they lie in memory, outermost first. An input that lies this way is not rearranged."""
    dynamic: bool
    """Whether the shape may be smaller. Files do not say along which axes."""
    nbytes: int
    """The size in bytes, at the bounds."""

    def __str__(self) -> str:
        return f"{self.dtype} {'up to ' if self.dynamic else ''}{list(self.shape)}"


ValueInfo: TypeAlias = TensorInfo | bool | int | float | str | None


@dataclass(frozen=True)
class MethodMeta:
    """A method's signature, and what it needs to run."""

    name: str
    inputs: tuple[ValueInfo, ...]
    """A `TensorInfo` for a tensor, else the value that the export fixed. A dynamic integer shows as None."""
    outputs: tuple[ValueInfo, ...]
    """Likewise. Inputs that the model mutates come first."""
    arena_sizes: tuple[int, ...]
    """The bytes in each arena of the file's memory plan."""
    bytes_needed: int
    """The bytes that the method's tensors need. Packed weights and scratch memory come on top."""
    operators: dict[str, int]
    """Each operator's name, with the number of instructions that call it."""
    backends: tuple[str, ...]
    """The ids of the backends that the method was lowered to, each once."""
    external_keys: tuple[str, ...]
    """The tensors that must come from a `.ptd` file. Delegates may ask for more."""

    def __str__(self) -> str:
        def show(values: tuple[ValueInfo, ...]) -> str:
            return ", ".join(repr(value) if isinstance(value, str) else str(value) for value in values)

        return f"{self.name}({show(self.inputs)}) -> ({show(self.outputs)})"


def from_native(fields: dict[str, Any]) -> MethodMeta:
    return MethodMeta(
        name=fields["name"],
        inputs=tuple(map(_value, fields["inputs"])),
        outputs=tuple(map(_value, fields["outputs"])),
        arena_sizes=tuple(fields["arena_sizes"]),
        bytes_needed=fields["bytes_needed"],
        operators=dict(fields["operators"]),
        backends=tuple(dict.fromkeys(fields["backends"])),
        external_keys=tuple(fields["external_keys"]),
    )


def _value(native: Any) -> ValueInfo:
    if not isinstance(native, tuple):
        return native
    dtype, shape, dim_order, dynamic, nbytes = native
    return TensorInfo(dtype, tuple(shape), tuple(dim_order), dynamic, nbytes)
