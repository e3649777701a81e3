"""Training, against PyTorch's losses. Where ExecuTorch is installed, it loads what was saved."""

import importlib

import numpy as np
import pteron
import pytest
from pteron.extension.training import (
    _load_for_executorch_for_training,
    get_adamw_optimizer,
    get_sgd_optimizer,
)

OPTIMIZERS = {
    "sgd": lambda weights: get_sgd_optimizer(weights, 0.2),
    "momentum": lambda weights: get_sgd_optimizer(weights, 0.1, 0.9, weight_decay=0.01),
    "nesterov": lambda weights: get_sgd_optimizer(weights, 0.1, 0.8, nesterov=True),
    "adamw": lambda weights: get_adamw_optimizer(weights, 0.05, weight_decay=0.1),
}


@pytest.fixture
def folder(fixtures):
    return fixtures / "training"


@pytest.fixture
def answer(folder):
    return lambda name: [np.asarray(value) for value in pteron.load(folder / "answers.pte").method(name)()]


def train(module, make, answer):
    losses, optimizer = [], None
    for step in range(20):
        losses.append(float(module.forward_backward("forward", answer(f"batch{step % 4}"))[0]))
        optimizer = optimizer or make(module.named_parameters())
        optimizer.step(module.named_gradients())
    return losses


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_twenty_steps_give_pytorchs_losses(folder, answer, name):
    module = _load_for_executorch_for_training(folder / "inline.pte")
    np.testing.assert_allclose(train(module, OPTIMIZERS[name], answer), answer(name)[0], atol=1e-4)


@pytest.mark.parametrize("package", ["pteron", "executorch"])
def test_both_programs_load_the_saved_weights(folder, answer, tmp_path, package):
    pytest.importorskip(package)
    wrap = importlib.import_module("torch").tensor if package == "executorch" else np.asarray
    load = importlib.import_module(f"{package}.extension.pybindings.portable_lib")._load_for_executorch
    module, saved = (
        _load_for_executorch_for_training(folder / "external.pte", folder / "inference.ptd"),
        tmp_path / "w.ptd",
    )
    train(module, OPTIMIZERS["sgd"], answer)
    module.save(saved)
    batch = [wrap(value) for value in answer("batch0")]
    (logits,) = load(str(folder / "inference.pte"), str(saved)).forward(batch[:1])
    np.testing.assert_allclose(logits, answer("sgd")[1], atol=1e-4)
    loss = load(str(folder / "external.pte"), str(saved)).forward(batch)[0]
    assert float(loss) == pytest.approx(float(module.forward_backward("forward", batch)[0]), abs=1e-5)


def test_a_gradient_that_is_not_finite_changes_nothing(folder, answer):
    module = _load_for_executorch_for_training(folder / "inline.pte")
    with pytest.raises(pteron.InvalidInputError, match="forward_backward"):
        module.named_gradients()
    x, labels = answer("batch0")
    module.forward_backward("forward", (x * np.nan, labels))
    before = {name: value.tolist() for name, value in module.named_parameters().items()}
    with pytest.raises(pteron.Error, match="not finite"):
        get_sgd_optimizer(module.named_parameters(), 0.1).step(module.named_gradients())
    assert {name: value.tolist() for name, value in module.named_parameters().items()} == before
