"""The conversions that the native module leaves to Python: all but arrays of the right dtype, and numbers.

Arrays cross to and from it as bits: a dtype that NumPy lacks is held as integers of its size.
torch is never imported here. Whoever has a tensor has imported it.
"""

import importlib
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import ExecutionError, InvalidInputError, UnsupportedError

# The dtypes that NumPy lacks, and that are integers to all but PyTorch.
_INTEGERS = {
    "qint8": "int8",
    "quint8": "uint8",
    "qint32": "int32",
    "quint4x2": "uint8",
    "quint2x4": "uint8",
    "bits16": "uint16",
}
# The dtypes that NumPy lacks, each with one that holds all its values.
_WIDER = {"bfloat16": "float32", "complex32": "complex64"}
_FLOAT8 = {"float8_e5m2", "float8_e4m3fn", "float8_e5m2fnuz", "float8_e4m3fnuz"}


def take(value: Any, dtype: str, cast: bool, place: str) -> tuple[object, bool]:
    """An array with the bits of `dtype` or a DLPack capsule, and whether `value` is a torch tensor."""
    torch = sys.modules.get("torch")
    try:
        if torch is not None and isinstance(value, torch.Tensor):
            return _from_torch(torch, value, dtype, cast, place), True
        if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
            return _from_dlpack(value), False
        return _from_numpy(value, dtype, cast, place), False
    except (InvalidInputError, UnsupportedError):
        raise
    except (TypeError, ValueError, RuntimeError, BufferError, OverflowError) as error:
        raise InvalidInputError(f"{place} cannot be read as a tensor of {dtype}: {error}") from error


def _from_torch(torch: Any, tensor: Any, dtype: str, cast: bool, place: str) -> object:
    if not tensor.is_cpu:
        raise InvalidInputError(f"{place} is on {tensor.device}; move it with `.cpu()`")
    if cast and torch.can_cast(tensor.dtype, getattr(torch, dtype)):
        tensor = tensor.to(getattr(torch, dtype))
    # DLPack would drop these lazy flags, and with them the signs.
    if tensor.is_neg() or tensor.is_conj():
        tensor = tensor.resolve_conj().resolve_neg()
    # Unlike `__dlpack__`, this takes a tensor that requires grad, and is several times faster.
    return torch.utils.dlpack.to_dlpack(tensor)


def _from_dlpack(value: Any) -> object:
    try:
        return value.__dlpack__(max_version=(1, 0))
    except TypeError:
        return value.__dlpack__()


def _from_numpy(value: Any, dtype: str, cast: bool, place: str) -> NDArray[Any]:
    array = np.asarray(value)
    if array.dtype.name == dtype and (dtype in _WIDER or dtype in _FLOAT8):
        return _bits(array)
    if array.dtype.kind in "OSU":
        raise InvalidInputError(f"{place} must be a tensor of {dtype}, not this {type(value).__name__}")

    wanted = (
        _float8(dtype) if dtype in _FLOAT8 else np.dtype(_INTEGERS.get(dtype) or _WIDER.get(dtype, dtype))
    )
    # Numbers and lists have no dtype that their owner chose.
    cast = cast or isinstance(value, int | float | complex | list | tuple)
    if array.dtype.newbyteorder("=") != wanted and not cast:
        raise InvalidInputError(
            f"{place} is {array.dtype.name}, but must be {dtype}; convert it with `.astype('{wanted.name}')`"
        )
    array = _cast(array, wanted, place)
    if dtype == "bfloat16":
        return _round_to_bfloat16(array)
    if dtype == "complex32":
        return np.stack([array.real, array.imag], -1).astype(np.float16, order="C").view(np.uint32)[..., 0]
    return _bits(array) if dtype in _FLOAT8 else array


def _cast(array: NDArray[Any], wanted: np.dtype[Any], place: str) -> NDArray[Any]:
    """Converts, unless that would drop fractions or imaginary parts, or wrap integers around."""
    if array.size and array.dtype.kind in "iu" and wanted.kind in "iu":
        if int(array.min()) < np.iinfo(wanted).min or int(array.max()) > np.iinfo(wanted).max:
            raise InvalidInputError(f"{place} has a number that does not fit {wanted.name}")
    elif array.size and not np.can_cast(array.dtype, wanted, "same_kind"):
        raise InvalidInputError(f"{place} is {array.dtype.name}, but must be {wanted.name}")
    return array.astype(wanted, copy=False)


def _bits(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype(array.dtype.newbyteorder("="), copy=False).view(f"u{array.itemsize}")


def _round_to_bfloat16(array: NDArray[np.float32]) -> NDArray[np.uint16]:
    """Rounds to the nearest, and ties to even, as PyTorch does."""
    bits = array.view(np.uint32).astype(np.int64)
    return np.where(np.isnan(array), 0x7FC0, (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16).astype(np.uint16)


def _float8(dtype: str) -> np.dtype[Any]:
    try:
        return np.dtype(getattr(importlib.import_module("ml_dtypes"), dtype))
    except ImportError:
        raise UnsupportedError(f"NumPy has no {dtype}; install ml_dtypes, or pass torch tensors") from None


def to_numpy(bits: NDArray[Any], dtype: str) -> NDArray[Any]:
    """The array for a tensor of a dtype that NumPy lacks."""
    if dtype == "bfloat16":
        wide = bits.astype(np.uint32)
        wide <<= np.uint32(16)
        return wide.view(np.float32)
    if dtype == "complex32":
        return bits[..., None].view(np.float16).astype(np.float32, order="C").view(np.complex64)[..., 0]
    return bits.view(_float8(dtype)) if dtype in _FLOAT8 else bits


def to_torch(bits: NDArray[Any], dtype: str) -> object:
    """A torch tensor over the same memory."""
    torch = sys.modules["torch"]
    if dtype in _WIDER or dtype in _FLOAT8:
        return torch.from_numpy(bits.view(f"i{bits.itemsize}")).view(getattr(torch, dtype))
    return torch.from_numpy(bits)


def item(value: Any) -> object:
    """The number in a NumPy scalar, or in a tensor with no axes."""
    return value.item() if getattr(value, "ndim", None) == 0 and hasattr(value, "item") else None


def results(returned: object, count: int) -> list[object]:
    """What a kernel or delegate returned, as one object for each of its outputs."""
    returned = () if returned is None else returned
    found = list(returned) if isinstance(returned, tuple | list) else [returned]
    if len(found) != count:
        raise ExecutionError(f"the number of results is {len(found)}, but the program expects {count}")
    return found
