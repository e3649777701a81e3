"""Mirrors `executorch.runtime`, so that scripts switch by their import alone.

from pteron.runtime import Runtime

forward = Runtime.get().load_program("model.pte").load_method("forward")
(logits,) = forward.execute([pixels])
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from ._program import Source
from .extension.pybindings import portable_lib
from .extension.pybindings._settings import Settings
from .extension.pybindings.portable_lib import ExecuTorchMethod, ExecuTorchProgram, MethodMeta, Verification

__all__ = [
    "BackendRegistry",
    "Method",
    "MethodMeta",
    "OperatorRegistry",
    "Program",
    "Runtime",
    "Verification",
]


class Method:
    """A loaded method, from `Program.load_method`."""

    def __init__(self, loaded: ExecuTorchMethod) -> None:
        self._loaded = loaded

    def execute(self, inputs: Sequence[Any], clone_outputs: bool = True) -> list[Any]:
        """Runs it. The outputs are copies: torch tensors if torch is imported, and else NumPy arrays."""
        return self._loaded(inputs)

    @property
    def metadata(self) -> MethodMeta:
        """Its signature."""
        return self._loaded.method_meta()


class Program:
    """A verified program, from `Runtime.load_program`."""

    def __init__(self, opened: ExecuTorchProgram) -> None:
        self._opened = opened
        self._methods: dict[str, Method] = {}

    @property
    def method_names(self) -> set[str]:
        return set(map(self._opened.get_method_name, range(self._opened.num_methods())))

    def load_method(self, name: str) -> Method:
        """Loads a method. Asking again gives the same instance, with its state."""
        return self._methods.setdefault(name, Method(self._opened.load_method(name)))

    def metadata(self, method_name: str) -> MethodMeta:
        """A method's signature. The method is not loaded."""
        return self._opened.method_meta(method_name)

    def write_etdump_result_to_file(self, etdump_path: str, debug_buffer_path: str) -> None:
        """Saves the time of each step, if the program was loaded with `enable_etdump`."""
        self._opened.write_etdump_result_to_file(etdump_path, debug_buffer_path)


class BackendRegistry:
    """The built-in backends."""

    @property
    def registered_backend_names(self) -> list[str]:
        return portable_lib._get_registered_backend_names()

    def is_available(self, backend_name: str) -> bool:
        return portable_lib._is_available(backend_name)

    def set_option(self, backend_name: str, options: Settings) -> None:
        """Sets options for the methods that are loaded from now on."""
        portable_lib._set_option(backend_name, options)

    def get_option(self, backend_name: str, options: Settings) -> dict[str, bool | int | str]:
        """The values that were set for these keys. A key that never was keeps the value given here."""
        return portable_lib._get_option(backend_name, options)


class OperatorRegistry:
    """The built-in operators."""

    @property
    def operator_names(self) -> set[str]:
        return set(portable_lib._get_operator_names())


class Runtime:
    """Where a script starts: `Runtime.get()`."""

    def __init__(self) -> None:
        self.backend_registry = BackendRegistry()
        self.operator_registry = OperatorRegistry()

    @staticmethod
    @functools.cache
    def get() -> "Runtime":
        """The one instance."""
        return Runtime()

    def load_program(
        self,
        data: Source,
        *,
        verification: Verification = Verification.InternalConsistency,
        enable_etdump: bool = False,
        debug_buffer_size: int = 0,
        data_path: Source | None = None,
        backend_options: Mapping[str, Settings] | None = None,
    ) -> Program:
        """Opens a `.pte` from a path, bytes or a binary file. `data_path` names its `.ptd` file."""
        return Program(
            portable_lib._load_program(
                data, enable_etdump, debug_buffer_size, verification, data_path, backend_options
            )
        )
