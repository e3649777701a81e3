"""Mirrors `executorch.extension.pybindings.portable_lib`, so that scripts switch by their import alone."""

import enum
from collections.abc import Mapping

import pteron
from pteron._program import Source

from ._loaded import BundledModule, ExecuTorchMethod, ExecuTorchModule, ExecuTorchProgram
from ._meta import MethodMeta, TensorInfo
from ._settings import (
    Settings,
    _get_operator_names,
    _get_option,
    _get_registered_backend_names,
    _is_available,
    _set_option,
    _threadpool_get_thread_count,
    _unsafe_reset_threadpool,
)

__all__ = [
    "BundledModule",
    "ExecuTorchMethod",
    "ExecuTorchModule",
    "ExecuTorchProgram",
    "MethodMeta",
    "TensorInfo",
    "Verification",
    "_get_operator_names",
    "_get_option",
    "_get_registered_backend_names",
    "_is_available",
    "_load_bundled_program_from_buffer",
    "_load_for_executorch",
    "_load_for_executorch_from_buffer",
    "_load_for_executorch_from_bundled_program",
    "_load_program",
    "_load_program_from_buffer",
    "_set_option",
    "_threadpool_get_thread_count",
    "_unsafe_reset_threadpool",
]


class Verification(enum.Enum):
    """Either is accepted. pteron always verifies a file in full."""

    Minimal = 0
    InternalConsistency = 1


def _load_for_executorch(
    program_path: Source,
    data_path: Source | None = None,
    enable_etdump: bool = False,
    debug_buffer_size: int = 0,
    program_verification: Verification = Verification.InternalConsistency,
) -> ExecuTorchModule:
    """Opens a `.pte` file, with its `.ptd` file if it has one."""
    return ExecuTorchModule(pteron.load(program_path, data_path), enable_etdump)


def _load_for_executorch_from_buffer(
    buffer: Source,
    data_map_buffer: Source | None = None,
    enable_etdump: bool = False,
    debug_buffer_size: int = 0,
    program_verification: Verification = Verification.InternalConsistency,
) -> ExecuTorchModule:
    """Opens the bytes of a `.pte` file, with those of its `.ptd` file if it has one."""
    return ExecuTorchModule(pteron.load(buffer, data_map_buffer), enable_etdump)


def _load_bundled_program_from_buffer(buffer: bytes, non_const_pool_size: int = 0) -> BundledModule:
    """Opens the bytes of a `.bpte` file."""
    return BundledModule(bytes(buffer))


def _load_for_executorch_from_bundled_program(
    module: BundledModule,
    data_map_buffer: Source | None = None,
    enable_etdump: bool = False,
    debug_buffer_size: int = 0,
) -> ExecuTorchModule:
    """Opens the program inside a bundle."""
    return ExecuTorchModule(pteron.load(module._bundle.program(), data_map_buffer), enable_etdump)


def _load_program(
    path: Source,
    enable_etdump: bool = False,
    debug_buffer_size: int = 0,
    program_verification: Verification = Verification.Minimal,
    data_path: Source | None = None,
    backend_options: Mapping[str, Settings] | None = None,
) -> ExecuTorchProgram:
    """Opens a `.pte` file, whose methods are then loaded one by one."""
    return ExecuTorchProgram(pteron.load(path, data_path), enable_etdump, backend_options)


def _load_program_from_buffer(
    buffer: Source,
    enable_etdump: bool = False,
    debug_buffer_size: int = 0,
    program_verification: Verification = Verification.Minimal,
    data_path: Source | None = None,
    backend_options: Mapping[str, Settings] | None = None,
) -> ExecuTorchProgram:
    """Like `_load_program`, from the file's bytes."""
    return ExecuTorchProgram(pteron.load(buffer, data_path), enable_etdump, backend_options)
