"""The error and the warning for a matrix in trouble."""

from __future__ import annotations

import numpy as np

from cusolvepy._arrays import Array
from cusolvepy._errors import warn
from cusolvepy._pickling import VersionedError

Indices = tuple[Array, ...]


class SingularMatrixError(VersionedError, np.linalg.LinAlgError):
    """A matrix is singular. For a stack, `indices` says which are, as `numpy.nonzero` would."""

    __module__ = "cusolvepy"

    def __init__(self, message: str = "singular matrix", indices: Indices = ()) -> None:
        super().__init__(message)
        self.indices = indices


def warn_ill_conditioned(message: str, indices: Indices = ()) -> None:
    from scipy.linalg import LinAlgWarning  # loading SciPy would double the time to a first GPU solve

    warning = LinAlgWarning(message)
    vars(warning)["indices"] = indices
    warn(warning)
