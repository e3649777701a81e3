"""Metadata in the shape of ExecuTorch's."""

import pteron
from pteron._meta import ValueInfo

# PyTorch's `ScalarType`.
_CODES = {
    "uint8": 0,
    "int8": 1,
    "int16": 2,
    "int32": 3,
    "int64": 4,
    "float16": 5,
    "float32": 6,
    "float64": 7,
    "complex32": 8,
    "complex64": 9,
    "complex128": 10,
    "bool": 11,
    "qint8": 12,
    "quint8": 13,
    "qint32": 14,
    "bfloat16": 15,
    "quint4x2": 16,
    "quint2x4": 17,
    "bits16": 22,
    "float8_e5m2": 23,
    "float8_e4m3fn": 24,
    "float8_e5m2fnuz": 25,
    "float8_e4m3fnuz": 26,
    "uint16": 27,
    "uint32": 28,
    "uint64": 29,
}
_TAGS: dict[type, str] = {bool: "Bool", int: "Int", float: "Double", str: "String", type(None): "None"}


class TensorInfo:
    """A tensor's type and shape."""

    def __init__(self, info: pteron.TensorInfo) -> None:
        self._info = info

    def sizes(self) -> tuple[int, ...]:
        """The sizes, or their upper bounds."""
        return self._info.shape

    def dtype(self) -> int:
        """The dtype's number in PyTorch's `ScalarType`."""
        return _CODES[self._info.dtype]

    def dtype_name(self) -> str:
        return self._info.dtype

    def is_memory_planned(self) -> bool:
        """Whether the caller need not provide the memory. pteron itself plans what the file does not."""
        return True

    def device(self) -> str:
        return "cpu"

    def nbytes(self) -> int:
        return self._info.nbytes

    def __repr__(self) -> str:
        return (
            f"TensorInfo(sizes={list(self.sizes())}, dtype={self.dtype_name()}, "
            f"is_memory_planned={self.is_memory_planned()}, nbytes={self.nbytes()}, device={self.device()})"
        )


class MethodMeta:
    """A method's signature."""

    def __init__(self, meta: pteron.MethodMeta) -> None:
        self._meta = meta

    def name(self) -> str:
        return self._meta.name

    def num_inputs(self) -> int:
        return len(self._meta.inputs)

    def num_outputs(self) -> int:
        return len(self._meta.outputs)

    def input_tensor_meta(self, index: int) -> TensorInfo:
        """Raises IndexError unless that input is a tensor."""
        return self._tensor("input", self._meta.inputs, index)

    def output_tensor_meta(self, index: int) -> TensorInfo:
        """Raises IndexError unless that output is a tensor."""
        return self._tensor("output", self._meta.outputs, index)

    def _tensor(self, side: str, values: tuple[ValueInfo, ...], index: int) -> TensorInfo:
        if not 0 <= index < len(values):
            raise IndexError(f"`{self.name()}` has no {side} {index}: it has {len(values)}")
        value = values[index]
        if not isinstance(value, pteron.TensorInfo):
            raise IndexError(f"{side} {index} of `{self.name()}` is {value!r}, not a tensor")
        return TensorInfo(value)

    def __repr__(self) -> str:
        def show(values: tuple[ValueInfo, ...]) -> list[str]:
            return [
                repr(TensorInfo(v)) if isinstance(v, pteron.TensorInfo) else _TAGS[type(v)] for v in values
            ]

        return (
            f"MethodMeta(name={self.name()!r}, "
            f"num_inputs={self.num_inputs()}, input_tensor_meta={show(self._meta.inputs)}, "
            f"num_outputs={self.num_outputs()}, output_tensor_meta={show(self._meta.outputs)})"
        )
