"""The errors and the warning for a matrix in trouble."""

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


class NotPositiveDefiniteError(VersionedError, np.linalg.LinAlgError):
    """A Cholesky factorization met a pivot that is not positive, in the caller's `column`.

    For a stack, `indices` says which matrices failed, as `numpy.nonzero` would. `column` is the first one's.
    """

    __module__ = "cusolvepy"

    def __init__(
        self,
        message: str = "the matrix is not positive definite",
        indices: Indices = (),
        column: int | None = None,
    ) -> None:
        super().__init__(message)
        self.indices, self.column = indices, column


def warn_ill_conditioned(message: str, indices: Indices = ()) -> None:
    from scipy.linalg import LinAlgWarning  # loading SciPy would double the time to a first GPU solve

    warning = LinAlgWarning(message)
    vars(warning)["indices"] = indices
    warn(warning)
