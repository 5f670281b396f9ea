"""SciPy's own tests of lstsq, as installed, run against ours."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import cusolvepy as cs

# Before 1.18, SciPy reports residues and errors in other ways.
pytest.importorskip("scipy", "1.18")
with pytest.MonkeyPatch.context() as patch:  # their conftest would change the settings of this suite
    patch.setitem(sys.modules, "scipy.conftest", SimpleNamespace(skip_xp_invalid_arg=lambda test: test))
    theirs = pytest.importorskip("scipy.linalg.tests.test_basic")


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
