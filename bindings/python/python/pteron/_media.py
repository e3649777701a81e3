"""Pictures and recordings, in the forms that Python has them."""

import os
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import InvalidInputError, MissingFileError
from ._program import Source, path_or_contents

PictureLike: TypeAlias = Source | NDArray[np.uint8]
AudioLike: TypeAlias = Source | NDArray[Any] | Iterable[NDArray[Any]]


def is_file(source: object) -> bool:
    return isinstance(source, str | os.PathLike | bytes | bytearray | memoryview) or hasattr(source, "read")


def origin(source: object) -> str | bytes:
    """A path that exists, or a file's contents."""
    found = path_or_contents(source)
    if isinstance(found, str) and not os.path.exists(found):
        raise MissingFileError(f"{found} does not exist; check the path")
    return found


def picture(source: Any) -> _native.Picture:
    if is_file(source):
        return _native.Picture(origin(source), None)
    # A picture of Pillow's may have a palette, or be CMYK.
    pixels = np.asarray(source.convert("RGBA") if hasattr(source, "getbands") else source)
    if pixels.dtype != np.uint8 or pixels.shape[2:] not in [(), (1,), (3,), (4,)] or pixels.ndim < 2:
        raise InvalidInputError(
            f"a picture is a file or uint8 [H, W, 1, 3 or 4], not {pixels.dtype} {list(pixels.shape)}"
        )
    return _native.Picture(pixels.tobytes(), (pixels.shape[1], pixels.shape[0]))


def samples(source: Any, channels: int) -> NDArray[np.float32]:
    """Interleaved floats. Integers are scaled from their type's range."""
    array = np.frombuffer(source, "<i2") if isinstance(source, bytes) else np.asarray(source)
    if array.ndim not in (1, 2) or array.shape[1:] not in [(), (channels,)]:
        raise InvalidInputError(f"samples must be [frames] or [frames, {channels}], not {list(array.shape)}")
    if array.dtype.kind == "f":
        return np.ascontiguousarray(array, np.float32).ravel()
    if array.dtype.name not in ("uint8", "int16", "int32"):
        raise InvalidInputError(f"samples must be floats, int16, int32 or uint8, not {array.dtype}")
    half = 2.0 ** (8 * array.itemsize - 1)
    return (array / half - (array.dtype.kind == "u")).astype(np.float32).ravel()


def is_live(source: object) -> bool:
    """Whether it gives chunks of samples, and is not samples itself."""
    if isinstance(source, list | tuple):
        return len(source) > 0 and not np.isscalar(source[0])
    return isinstance(source, Iterable) and not is_file(source) and not hasattr(source, "__array__")


def audio(source: Any, rate: int | None, channels: int | None) -> _native.Audio:
    if is_file(source):
        if rate is not None or channels is not None:
            raise InvalidInputError("a file states its own rate and channels; give bare samples as an array")
        return _native.Audio(origin(source))
    if rate is None or not 0 < rate < 2**32 or (channels or 1) < 0:
        raise InvalidInputError(
            "samples need their rate, such as `rate=16000`, and a count of channels above 0"
        )
    if is_live(source):
        return _native.Audio.of(None, rate, channels or 1)
    shape = np.shape(source)
    if len(shape) == 2 and shape[0] < shape[1] and channels is None:
        raise InvalidInputError(f"samples must be [frames, channels], not {list(shape)}; transpose them")
    channels = channels or (shape[1] if len(shape) == 2 else 1)
    return _native.Audio.of(samples(source, channels), rate, channels)
