"""A decoder of Transformers with its KV cache inside, as `export.py` exports it."""

import sys
from typing import Any

import torch
from torch import Tensor, nn
from transformers.cache_utils import Cache, CacheLayerMixin, DynamicCache, EncoderDecoderCache


class Slots(CacheLayerMixin):
    """One layer's keys and values for one run, which writes the positions that it is told."""

    is_compileable, is_sliding = True, False

    def __init__(self, keys: Tensor, values: Tensor, positions: Tensor) -> None:
        super().__init__()
        self.keys, self.values, self.positions, self.is_initialized = keys, values, positions, True

    def lazy_initialization(self, *_: Tensor) -> None:
        """The buffers exist from the start."""

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        self.keys.index_copy_(2, self.positions, keys)
        self.values.index_copy_(2, self.positions, values)
        return self.keys, self.values

    def get_seq_length(self) -> Tensor:
        return self.positions[0]

    def get_max_length(self) -> int:
        return self.keys.shape[2]

    def get_mask_sizes(self, _: int) -> tuple[int, int]:
        return self.get_max_length(), 0


class Decoder(nn.Module):
    """Takes tokens or embeddings, the encoder's output if there is one, and positions. Gives logits."""

    def __init__(self, model: Any, name: str, example: Tensor, context: int, encoded: Tensor | None = None):
        """`name` is the model's parameter for inputs like `example`."""
        super().__init__()
        self.model, self.name = model, name
        # Families state their heads' sizes in many ways, so a trial run shows them.
        trial = DynamicCache()
        self.score(example, encoded, trial)
        if not trial.layers:
            sys.exit("error: the model has no KV cache; export it with optimum-executorch")
        self.count = len(trial.layers)
        for index, layer in enumerate(trial.layers):
            for letter, held in ("k", layer.keys), ("v", layer.values):
                room = torch.zeros(1, held.shape[1], context, held.shape[3])
                self.register_buffer(f"{letter}{index}", room, persistent=False)

    def score(self, given: Tensor, encoded: Tensor | None, cache: Cache) -> Tensor:
        if encoded is None:
            return self.model(**{self.name: given}, cache=cache, use_cache=True, logits_to_keep=1).logits
        both = EncoderDecoderCache(cache, DynamicCache())
        return self.model(**{self.name: given}, encoder_outputs=(encoded,), cache=both, use_cache=True).logits

    def forward(self, given: Tensor, second: Tensor, third: Tensor | None = None) -> Tensor:
        encoded, positions = (None, second) if third is None else (second, third)
        buffers = [(self.get_buffer(f"k{at}"), self.get_buffer(f"v{at}")) for at in range(self.count)]
        return self.score(given, encoded, Cache([Slots(keys, values, positions) for keys, values in buffers]))
