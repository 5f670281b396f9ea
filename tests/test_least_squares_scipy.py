"""SciPy's own tests of lstsq, as installed, run against ours."""

import numpy as np
import pytest
from scipy_suite import their_tests

import cusolvepy as cs

theirs = their_tests("test_basic")


def without_long_double(array):
    """SciPy rounds it to double precision, where we refuse it."""
    return array.astype({"g": np.float64, "G": np.complex128}.get(array.dtype.char, array.dtype))


class TestLstsq(theirs.TestLstsq):
    test_overwrite = None  # it demands that the inputs be overwritten

    @pytest.fixture(autouse=True)
    def ours(self, device, monkeypatch):
        def lstsq(*arrays, **options):
            return cs.lstsq(*map(without_long_double, arrays), **options, device=device)

        monkeypatch.setattr(theirs, "lstsq", lstsq)
