"""SciPy's own tests of lstsq, as installed, run against ours."""

import functools

import pytest

import cusolvepy as cs

theirs = pytest.importorskip("scipy.linalg.tests.test_basic")
# Before 1.18, SciPy reports residues and errors in other ways.
pytest.importorskip("scipy", "1.18")


class TestLstsq(theirs.TestLstsq):
    test_overwrite = None  # it demands that the inputs be overwritten

    @pytest.fixture(autouse=True)
    def ours(self, device, monkeypatch):
        monkeypatch.setattr(theirs, "lstsq", functools.partial(cs.lstsq, device=device))
