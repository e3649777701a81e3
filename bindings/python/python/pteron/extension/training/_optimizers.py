"""SGD and AdamW, which change parameters in place."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import pteron
from pteron import _native


class Optimizer:
    """An optimizer over some parameters, with what it remembers of each."""

    def __init__(self, named_parameters: Mapping[str, Any], native: _native.Optimizer) -> None:
        self._parameters, self._native = dict(named_parameters), native

    def step(self, named_gradients: Mapping[str, Any]) -> None:
        """Moves each parameter that has a gradient. If one is not finite, it raises and changes nothing."""
        known = {name: value for name, value in self._parameters.items() if name in named_gradients}
        if named_gradients and not known:
            raise pteron.NotFoundError(
                f"no gradient is named like a parameter ({', '.join(self._parameters)})"
            )
        entries = [
            (name, str(value.dtype).removeprefix("torch."), value, named_gradients[name])
            for name, value in known.items()
        ]
        is_torch = not all(isinstance(value, np.ndarray) for value in known.values())
        for name, new in self._native.step(entries, is_torch).items():
            (known[name].detach() if hasattr(known[name], "detach") else known[name])[...] = new


def get_sgd_optimizer(
    named_parameters: Mapping[str, Any],
    lr: float,
    momentum: float = 0,
    dampening: float = 0,
    weight_decay: float = 0,
    nesterov: bool = False,
) -> Optimizer:
    """`torch.optim.SGD`."""
    return Optimizer(named_parameters, _native.Optimizer.sgd(lr, momentum, dampening, weight_decay, nesterov))


def get_adamw_optimizer(
    named_parameters: Mapping[str, Any],
    lr: float = 1e-3,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    weight_decay: float = 0.01,
) -> Optimizer:
    """`torch.optim.AdamW`."""
    return Optimizer(named_parameters, _native.Optimizer.adamw(lr, (betas[0], betas[1]), eps, weight_decay))
