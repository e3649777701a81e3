"""What ExecuTorch sets for the whole process. Here it applies to the methods that are loaded afterwards."""

import os
from collections.abc import Mapping
from typing import Any, TypeAlias

import pteron

Settings: TypeAlias = Mapping[str, bool | int | str]

_threads: int | None = None
_options: dict[str, dict[str, bool | int | str]] = {}


def _get_operator_names() -> list[str]:
    return pteron.operator_names()


def _get_registered_backend_names() -> list[str]:
    return pteron.backend_names()


def _is_available(backend_name: str) -> bool:
    return backend_name in pteron.backend_names()


def _set_option(backend_name: str, options: Settings) -> None:
    _options_of(backend_name).update(options)


def _get_option(backend_name: str, options: Settings) -> dict[str, bool | int | str]:
    """The values that were set for these keys. A key that never was keeps the value given here."""
    known = _options_of(backend_name)
    return {key: known.get(key, value) for key, value in options.items()}


def _options_of(backend_name: str) -> dict[str, bool | int | str]:
    if not _is_available(backend_name):
        known = ", ".join(pteron.backend_names())
        raise pteron.NotFoundError(f'there is no backend "{backend_name}" (there are: {known})')
    return _options.setdefault(backend_name, {})


def _unsafe_reset_threadpool(num_threads: int) -> None:
    global _threads
    if num_threads < 1:
        raise pteron.InvalidInputError(f"threads must be at least 1, not {num_threads}")
    _threads = num_threads


def _threadpool_get_thread_count() -> int:
    """The number that was set, or else the cores that this process may run on."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return _threads or cores or 1


def load_options(backend_options: Mapping[str, Settings]) -> dict[str, Any]:
    """The arguments for `Program.method`. One load's options go before the process's."""
    # A script may carry options for backends that this file does not use, and that are not here.
    names = filter(_is_available, {*_options, *backend_options})
    merged = {name: {**_options.get(name, {}), **backend_options.get(name, {})} for name in names}
    return {"threads": _threads, "backend_options": merged}
