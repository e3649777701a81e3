from pathlib import Path

import pteron
import pytest

ROOT = Path(__file__).resolve().parents[3]


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def fixtures():
    return ROOT / "tests/fixtures"


@pytest.fixture(scope="session")
def bindings(fixtures):
    """A program with, for each dtype, a method of that name that gives back its input of up to [4, 5, 6]."""
    return pteron.load(fixtures / "bindings.pte")


@pytest.fixture(scope="session")
def total(fixtures):
    """A program whose `add` and `subtract` each change a total that starts at [10, 20]."""
    return pteron.load(fixtures / "total.pte")
