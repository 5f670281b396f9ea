"""SciPy's own tests of scipy.linalg, as installed."""

import sys
from types import SimpleNamespace

import pytest


def their_tests(name):
    """A module of them. Older releases report some results and errors in other ways."""
    pytest.importorskip("scipy", "1.18")
    stand_in = SimpleNamespace(skip_xp_invalid_arg=lambda test: test)
    with pytest.MonkeyPatch.context() as patch:  # their conftest would change the settings of this suite
        patch.setitem(sys.modules, "scipy.conftest", stand_in)
        patch.setitem(vars(pytest.mark), "xslow", pytest.mark.slow)
        return pytest.importorskip(f"scipy.linalg.tests.{name}")
