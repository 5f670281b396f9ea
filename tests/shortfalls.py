"""Fixtures that take away a cheaper way, so that small matrices reach the later rungs."""

import pytest

from cusolvepy.sparse._elimination.engine import Eliminated
from cusolvepy.sparse._fitting import covariance, inversion


@pytest.fixture
def failing_eliminations(monkeypatch):
    """As if no plan suited the matrix."""
    original = Eliminated.__init__

    def spoilt(self, *arguments):
        original(self, *arguments)
        self.sound[:] = False

    monkeypatch.setattr(Eliminated, "__init__", spoilt)


@pytest.fixture
def no_solves(monkeypatch):
    """Small matrices then go the way of those too large to solve for more than a few columns."""
    for name in ("CHEAP_WORK", "_LITTLE_WORK", "_MOST_HOST_WORK", "_MOST_GPU_WORK"):
        monkeypatch.setattr(inversion, name, 0)
    monkeypatch.setattr(covariance, "CHEAP_WORK", 0)


@pytest.fixture(params=["solves", "no solves"])
def with_and_without_solves(request):
    if request.param == "no solves":
        request.getfixturevalue("no_solves")
