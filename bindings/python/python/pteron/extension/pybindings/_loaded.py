"""Programs, methods and modules in the shape of ExecuTorch's."""

import os
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pteron
from pteron._native import Bundle, EtDump, Runner

from ._meta import MethodMeta
from ._settings import Settings, load_options


def wants_torch() -> bool:
    """ExecuTorch gives torch tensors whatever the inputs are, unless there is no torch."""
    return sys.modules.get("torch") is not None


class ExecuTorchMethod:
    """A loaded method. Its outputs are always copies, whatever `clone_outputs` says."""

    def __init__(self, runner: Runner, index: int, meta: pteron.MethodMeta, dump: EtDump | None) -> None:
        self._runner, self._index, self._meta, self._dump = runner, index, meta, dump
        self._inputs: tuple[object, ...] = ()
        self._outputs: list[Any] | None = None

    def __call__(self, inputs: Any = (), clone_outputs: bool = True) -> list[Any]:
        return self._runner.run(self._index, _as_tuple(inputs), wants_torch(), self._dump)

    call = __call__

    def set_inputs(self, inputs: Any) -> None:
        """Keeps the inputs for `execute`, which checks and reads them."""
        self._inputs = _as_tuple(inputs)

    def execute(self) -> None:
        self._outputs = None
        self._outputs = self(self._inputs)

    def get_outputs(self, clone_outputs: bool = True) -> list[Any]:
        """The outputs of the last `execute`."""
        if self._outputs is None:
            raise pteron.InvalidInputError(f"`{self._meta.name}` has no outputs yet; call `execute` first")
        return list(self._outputs)

    def method_meta(self) -> MethodMeta:
        return MethodMeta(self._meta)


def _as_tuple(inputs: Any) -> tuple[object, ...]:
    return tuple(inputs) if isinstance(inputs, list | tuple) else (inputs,)


class _Methods:
    """Loads each of a program's methods when it is first needed, and keeps it."""

    def __init__(
        self,
        program: pteron.Program,
        enable_etdump: bool = False,
        backend_options: Mapping[str, Settings] | None = None,
    ) -> None:
        self._dump = EtDump() if enable_etdump else None
        self._program, self._backend_options = program, backend_options or {}
        self._methods: dict[str, ExecuTorchMethod] = {}
        # One for each process: a forked child would wait in vain for a thread of its parent's.
        self._loading: dict[int, threading.Lock] = {}

    def _method(self, name: str) -> ExecuTorchMethod:
        if name not in self._methods:
            with self._loading.setdefault(os.getpid(), threading.Lock()):
                if name not in self._methods:
                    self._load(name)
        return self._methods[name]

    def _load(self, name: str) -> None:
        # No file says that it shares. The exporter puts shared buffers in a second arena, of one size for all
        # methods, so those that have it are loaded together.
        def second_arena(name: str) -> list[int]:
            return list(self._program.meta(name).arena_sizes[1:2])

        shared = second_arena(name)
        names = (
            [each for each in self._program.method_names if second_arena(each) == shared] if shared else []
        )
        if len(names) < 2:
            method = self._program.method(name, **load_options(self._backend_options))
            self._methods[name] = ExecuTorchMethod(method._runner, 0, method.meta, self._dump)
            return
        group = self._program.method_group(names, **load_options(self._backend_options))
        for index, member in enumerate(group.names):
            self._methods[member] = ExecuTorchMethod(
                group._runner, index, self._program.meta(member), self._dump
            )

    def method_meta(self, method_name: str) -> MethodMeta:
        return MethodMeta(self._program.meta(method_name))

    def has_etdump(self) -> bool:
        return self._dump is not None

    def write_etdump_result_to_file(self, path: str, debug_buffer_path: str | None = None) -> None:
        """Saves the time of each step of each run so far. A debug buffer is left empty."""
        if self._dump is None:
            raise pteron.InvalidInputError("no run was recorded; load the program with `enable_etdump=True`")
        self._dump.save(path)
        if debug_buffer_path:
            Path(debug_buffer_path).write_bytes(b"")


class ExecuTorchProgram(_Methods):
    """A program whose methods share their buffers if they were exported with `share_mutable_buffers`."""

    def num_methods(self) -> int:
        return len(self._program.method_names)

    def get_method_name(self, method_index: int) -> str:
        return self._program.method_names[method_index]

    def load_method(self, method_name: str) -> ExecuTorchMethod:
        return self._method(method_name)


class ExecuTorchModule(_Methods):
    """A program whose methods are run by name. They share buffers as those of an `ExecuTorchProgram` do."""

    def run_method(self, method_name: str, inputs: Any = (), clone_outputs: bool = True) -> list[Any]:
        return self._method(method_name)(inputs)

    def forward(self, inputs: Any = (), clone_outputs: bool = True) -> list[Any]:
        return self._method("forward")(inputs)

    __call__ = forward

    def plan_execute(self, method_name: str, clone_outputs: bool = True) -> list[Any]:
        """Runs a method that takes no inputs."""
        return self._method(method_name)()

    def method_names(self) -> list[str]:
        return list(self._program.method_names)


class BundledModule:
    """A program with cases to check it by."""

    def __init__(self, buffer: bytes) -> None:
        self._bundle = Bundle(buffer)
        self._module = ExecuTorchModule(pteron.load(self._bundle.program()))

    def verify_result_with_bundled_expected_output(
        self, method_name: str, testset_idx: int, rtol: float = 1e-5, atol: float = 1e-8
    ) -> list[Any]:
        """Runs one case, and returns its outputs. It raises `pteron.ExecutionError` if they are wrong."""
        if testset_idx < 0:
            raise pteron.InvalidInputError(f"testset_idx is {testset_idx}, but must not be negative")
        method = self._module._method(method_name)
        return method._runner.verify(method._index, self._bundle, testset_idx, rtol, atol, wants_torch())
