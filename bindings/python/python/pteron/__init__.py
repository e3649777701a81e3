"""Runs the `.pte` programs that PyTorch's ExecuTorch exporter writes.

    forward = pteron.load("model.pte").method("forward")
    (logits,) = forward(pixels)

`pteron.Model` does whole tasks: it generates, transcribes, embeds or classifies.

Scripts that were written for ExecuTorch import `pteron.runtime` in place of `executorch.runtime`.
"""

from . import _native
from ._backend import Backend, BackendContext, Delegate
from ._errors import (
    CancelledError,
    Error,
    ExecutionError,
    FileError,
    InvalidFileError,
    InvalidInputError,
    LimitError,
    NotFoundError,
    UnsupportedError,
)
from ._meta import MethodMeta, TensorInfo
from ._method import Method, MethodGroup
from ._model import Model
from ._native import Snapshot, backend_names, operator_names
from ._options import Limits
from ._program import Program, load
from ._streams import Class, Generation, Reply, Segment, Transcript, Transcription

__version__: str = _native.VERSION

__all__ = [
    "Backend",
    "BackendContext",
    "CancelledError",
    "Class",
    "Delegate",
    "Error",
    "ExecutionError",
    "FileError",
    "Generation",
    "InvalidFileError",
    "InvalidInputError",
    "LimitError",
    "Limits",
    "Method",
    "MethodGroup",
    "MethodMeta",
    "Model",
    "NotFoundError",
    "Program",
    "Reply",
    "Segment",
    "Snapshot",
    "TensorInfo",
    "Transcript",
    "Transcription",
    "UnsupportedError",
    "backend_names",
    "load",
    "operator_names",
]
