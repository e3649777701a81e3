"""Mirrors `executorch.extension.training`, and adds AdamW and saving."""

from ._module import (
    TrainingModule,
    _load_for_executorch_for_training,
    _load_for_executorch_for_training_from_buffer,
)
from ._optimizers import Optimizer, get_adamw_optimizer, get_sgd_optimizer

__all__ = [
    "Optimizer",
    "TrainingModule",
    "_load_for_executorch_for_training",
    "_load_for_executorch_for_training_from_buffer",
    "get_adamw_optimizer",
    "get_sgd_optimizer",
]
