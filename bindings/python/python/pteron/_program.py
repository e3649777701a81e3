"""Opens programs, and loads their methods."""

import mmap as _mmap
import os
from collections.abc import Iterable, Mapping
from typing import Protocol, TypeAlias

from . import _meta, _native, _options
from ._backend import Backend
from ._errors import FileError, InvalidInputError, MissingFileError
from ._method import Method, MethodGroup
from ._options import BackendOptions, Kernels, Limits, Placement, Precision


class _Readable(Protocol):
    def read(self) -> bytes: ...


Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | _Readable


class Program:
    """A verified program, from `pteron.load`. It is immutable, and can be shared between threads."""

    def __init__(self, native: _native.Program) -> None:
        self._native = native
        self.method_names = tuple(native.method_names())
        """The names of the methods, in the file's order."""
        self.data_keys = tuple(native.data_keys())
        """The keys of the named data in the file, and in its data files."""

    def meta(self, name: str = "forward") -> _meta.MethodMeta:
        """A method's signature and needs. It takes no kernel, backend or data file."""
        return _meta.from_native(self._native.meta(name))

    def method(
        self,
        name: str = "forward",
        *,
        device: str = "cpu",
        placement: Placement = "auto",
        threads: int | None = None,
        optimize: bool = True,
        precision: Precision = "file",
        seed: int = 0,
        limits: Limits | None = None,
        weight_cache: str | os.PathLike[str] | None = None,
        backends: Mapping[str, Backend] | None = None,
        backend_options: BackendOptions | None = None,
        kernels: Kernels | None = None,
        plugins: Iterable[str | os.PathLike[str]] = (),
    ) -> Method:
        """Loads a method. Each call gives an instance with its own state; packed weights are shared.

        Methods that were exported to share buffers cannot be loaded one by one: use `method_group`.

        Args:
            device: "cpu", "gpu" for the best hardware adapter, or "gpu:NAME" for one by its name.
            placement: "auto" gives a GPU what pays for its transfers, and "all" all that it supports.
            threads: How many a run may use; by default one for each core. Results do not depend on it.
            optimize: Whether to fuse and reorder work at load. Without it, each instruction runs as written.
            precision: With "bf16", f32 layers multiply in that type where it is faster, and keep two digits.
            seed: Where random operators start.
            limits: Caps on memory and time.
            weight_cache: A file in which to keep packed weights between loads.
            backends: Backends written in Python, by id.
            backend_options: For each backend's id, its settings.
            kernels: Kernels written in Python, by the schema of the operator's out variant.
            plugins: Shared libraries with backends and kernels written in C. They run in this process.
        """
        options = _options.to_native(
            self.data_keys,
            threads,
            optimize,
            precision,
            seed,
            limits,
            weight_cache,
            backends,
            backend_options,
            kernels,
            plugins,
            device,
            placement,
        )
        return Method(self._native.method(name, options), self.meta(name))

    def method_group(
        self,
        names: Iterable[str],
        *,
        device: str = "cpu",
        placement: Placement = "auto",
        threads: int | None = None,
        optimize: bool = True,
        precision: Precision = "file",
        seed: int = 0,
        limits: Limits | None = None,
        weight_cache: str | os.PathLike[str] | None = None,
        backends: Mapping[str, Backend] | None = None,
        backend_options: BackendOptions | None = None,
        kernels: Kernels | None = None,
        plugins: Iterable[str | os.PathLike[str]] = (),
    ) -> MethodGroup:
        """Loads methods that were exported with `share_mutable_buffers`. Options are as for `method`."""
        names = (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))
        if not names:
            raise InvalidInputError("a group needs the name of at least one method")
        options = _options.to_native(
            self.data_keys,
            threads,
            optimize,
            precision,
            seed,
            limits,
            weight_cache,
            backends,
            backend_options,
            kernels,
            plugins,
            device,
            placement,
        )
        return MethodGroup(self._native.group(names, options), names)

    def __repr__(self) -> str:
        return f"<pteron.Program with {', '.join(self.method_names) or 'no methods'}>"


def load(
    source: Source, data: Source | list[Source] | tuple[Source, ...] | None = None, *, mmap: bool = True
) -> Program:
    """Opens and verifies a `.pte` program, with the GIL released.

    Args:
        source: A path, the file's bytes, or a file that is open in binary mode.
        data: The program's `.ptd` file, or a list of them, each given in one of the same ways.
        mmap: Whether to map paths. Once a mapped file has been written to, as when a notebook exports to
            the same path again, the program's loads and runs raise `FileError`. Pass False to keep a copy.
    """
    if not isinstance(data, list | tuple):
        data = [] if data is None else [data]
    origins = [path_or_contents(item) for item in (source, *data)]
    try:
        return Program(_native.Program(origins[0], origins[1:], bool(mmap)))
    except FileError as error:
        first_bad = next(
            (path for path in origins if isinstance(path, str) and not os.path.isfile(path)), None
        )
        if first_bad is not None and not os.path.exists(first_bad):
            raise MissingFileError(str(error)) from None
        raise


def path_or_contents(source: object) -> str | bytes:
    """A path as `str`, or contents as `bytes`. What can change is copied, since weights are read in place."""
    if isinstance(source, str | os.PathLike):
        return os.fsdecode(source)
    if hasattr(source, "read") and not isinstance(source, _mmap.mmap):
        if hasattr(source, "encoding"):
            raise TypeError("the file is open as text; open it with mode 'rb'")
        source = source.read()
    if isinstance(source, bytes):
        return source
    try:
        return bytes(memoryview(source))  # type: ignore[arg-type]
    except TypeError:
        raise TypeError(f"expected a path, bytes or a binary file, not {type(source).__name__}") from None
