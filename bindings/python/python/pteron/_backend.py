"""Backends that are written in Python."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from ._errors import NotFoundError
from ._native import NamedData


class BackendContext:
    """What a backend can use to prepare a delegate. It may be kept."""

    def __init__(self, specs: dict[str, bytes], options: dict[str, object], data: NamedData) -> None:
        self.specs = specs
        """The compile specs that the partitioner was given at export."""
        self.options = options
        """This backend's entry in the `backend_options` of this load."""
        self._data = data

    def named_data(self, key: str) -> bytes:
        """A copy of the bytes stored under `key`, in the program or one of its data files."""
        found = self._data.get(key)
        if found is None:
            raise NotFoundError(
                f'nothing is stored as "{key}"; if it is in a .ptd file, pass that with `data=`'
            )
        return found


class Delegate(ABC):
    """One lowered submodule, ready to run."""

    input_count: int
    """How many of a call's arguments are inputs. Files do not say."""

    @abstractmethod
    def execute(self, *inputs: Any, **_: Any) -> Any:
        """Returns the output, or a tuple of them. Tensors come as NumPy arrays, which are copies."""

    def save_state(self) -> bytes:
        """What the delegate remembers between runs, for `Method.snapshot`. By default nothing."""
        return b""

    def restore_state(self, state: bytes) -> None:  # noqa: B027
        """Goes back to a state that `save_state` gave."""

    def reset(self) -> None:  # noqa: B027
        """Goes back to the state after loading."""


Backend: TypeAlias = Callable[[bytes, BackendContext], Delegate]
"""Makes a delegate from the payload that the exporter wrote. A subclass of `Delegate` can be one."""


def adapt(
    backend: Backend, options: Mapping[str, object]
) -> Callable[[bytes, list[tuple[str, bytes]], NamedData], Delegate]:
    """The backend, as the native module calls it."""

    def init(processed: bytes, specs: list[tuple[str, bytes]], data: NamedData) -> Delegate:
        delegate = backend(processed, BackendContext(dict(specs), dict(options), data))
        if not isinstance(delegate, Delegate):
            raise TypeError(f"a backend must return a pteron.Delegate, not {type(delegate).__name__}")
        return delegate

    return init
