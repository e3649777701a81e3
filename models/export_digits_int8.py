"""Trains the digit classifier for firmware, and exports it in int8 with ExecuTorch's Cortex-M backend.

The model takes a picture that is light on dark, float32 [1, 1, 28, 28] from 0 to 1, and gives a logit for
each digit. Beside it goes a picture to try it on, as raw float32. The backend needs the tosa-tools package.
"""

from pathlib import Path

import numpy as np
import torch
from executorch.backends.cortex_m.edge_compile_config import cortex_m_edge_compile_config
from executorch.backends.cortex_m.passes.cortex_m_pass_manager import CortexMPassManager
from executorch.backends.cortex_m.quantizer.quantizer import CortexMQuantizer
from executorch.backends.cortex_m.target_config import CortexM, CortexMTargetConfig
from executorch.exir import EdgeProgramManager, to_edge_transform_and_lower
from export_digits import Classifier, dataset, train
from torch import Tensor, nn
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

FOLDER = Path(__file__).parent.parent / "examples" / "cortex-m" / "model"


class IntegerClassifier(Classifier):
    """Leaves out the steps around the network, which would stay in floating point."""

    def logits(self, picture: Tensor) -> Tensor:
        return self.head(nn.functional.avg_pool2d(self.features(picture), 4).flatten(1))

    def forward(self, picture: Tensor) -> Tensor:
        return self.logits(picture)


def lower(model: nn.Module, samples: list[tuple[Tensor, ...]], cpu: CortexM) -> EdgeProgramManager:
    """Quantises for the ranges that `samples` give, and turns the layers into `cortex_m` operators."""
    observed = prepare_pt2e(
        torch.export.export(model, samples[0]).module(check_guards=False), CortexMQuantizer()
    )
    for sample in samples:
        observed(*sample)
    return to_edge_transform_and_lower(
        torch.export.export(convert_pt2e(observed), samples[0]),
        compile_config=cortex_m_edge_compile_config(),
        transform_passes=CortexMPassManager(target_config=CortexMTargetConfig(cpu=cpu)),
    )


def export(model: nn.Module, pictures: Tensor, digits: Tensor) -> None:
    singles = [picture[None].to(memory_format=torch.channels_last) for picture in pictures]
    lowered = lower(model, [(picture,) for picture in singles[:200]], CortexM.M4)
    integer = lowered.exported_program().module()
    answers = torch.cat([integer(picture) for picture in singles[200:]]).argmax(1)
    print(f"{(answers == digits[200:]).float().mean():.1%} of {len(answers)} new drawings are recognised")

    seven = singles[207]
    FOLDER.mkdir(parents=True, exist_ok=True)
    (FOLDER / "seven.bin").write_bytes(seven.numpy().tobytes())
    print(f"PyTorch's logits for seven.bin are {integer(seven)}")
    (FOLDER / "digits.pte").write_bytes(lowered.to_executorch().buffer)


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    model = train(IntegerClassifier(), *dataset(20_000, rng), steps=1500)
    export(model, *dataset(500, rng))


if __name__ == "__main__":
    main()
