"""A program that gives a loss and gradients."""

import os
from collections.abc import Sequence
from typing import Any

import pteron
from pteron import _native, _options
from pteron._program import Source
from pteron.extension.pybindings._loaded import ExecuTorchModule, wants_torch
from pteron.extension.pybindings._settings import load_options


class TrainingModule:
    """Trains a program that `_export_forward_backward` made. Only one thread may use it at a time.

    Its tensors are torch's if the script had imported torch when it was made, and else NumPy arrays.
    """

    def __init__(self, module: ExecuTorchModule) -> None:
        self.model = module
        self._torch = wants_torch()
        self._trainers: dict[str, _native.Trainer] = {}
        self._names: dict[str, list[str]] = {}
        # Methods that name one parameter share it.
        self._parameters: dict[str, Any] = {}
        self._gradients: dict[str, Any] | None = None
        self._last: str | None = None

    def _load(self, method_name: str) -> None:
        if method_name not in self._trainers:
            given = load_options({})
            options = _options.to_native(
                (), given["threads"], True, "file", 0, None, None, None, given["backend_options"], None, ()
            )
            trainer = _native.Trainer(self.model._program._native, method_name, options)
            own = trainer.parameters(self._torch)
            self._trainers[method_name], self._names[method_name] = trainer, list(own)
            self._parameters.update(
                {name: value for name, value in own.items() if name not in self._parameters}
            )
        self._last = method_name

    def _trainer(self, method_name: str) -> _native.Trainer:
        self._load(method_name)
        trainer = self._trainers[method_name]
        trainer.set_parameters([(name, self._parameters[name]) for name in self._names[method_name]])
        return trainer

    def forward_backward(self, method_name: str, inputs: Sequence[Any]) -> list[Any]:
        """Computes the gradients for one batch, and returns the model's own outputs, the loss first."""
        self._gradients = None
        outputs, self._gradients = self._trainer(method_name).forward_backward(tuple(inputs), self._torch)
        return outputs

    def named_gradients(self) -> dict[str, Any]:
        """The gradients in the last `forward_backward`."""
        if self._gradients is None:
            raise pteron.InvalidInputError("there are no gradients yet; call `forward_backward` first")
        return self._gradients

    def named_parameters(self) -> dict[str, Any]:
        """The parameters themselves: what is written into them counts from the next `forward_backward` on."""
        self._load(self._last or "forward")
        return self._parameters

    def save(self, path: str | os.PathLike[str]) -> None:
        """Saves the last method's parameters, and all else in the data files, as a `.ptd` file."""
        self._trainer(self._last or "forward").save(path)


def _load_for_executorch_for_training(path: Source, data_path: Source | None = None) -> TrainingModule:
    """Opens a `.pte` file. Parameters start from the `.ptd` file if it has their names."""
    return TrainingModule(ExecuTorchModule(pteron.load(path, data_path)))


def _load_for_executorch_for_training_from_buffer(
    buffer: Source, data_buffer: Source | None = None
) -> TrainingModule:
    """The same, from the files' bytes."""
    return _load_for_executorch_for_training(buffer, data_buffer)
