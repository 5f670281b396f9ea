"""Sparse direct solvers: square systems by Cholesky, LDL or LU, least squares by QR, and reusable factors."""

from cusolvepy import _numpy_guard  # noqa: F401
from cusolvepy._trouble import NotPositiveDefiniteError
from cusolvepy.sparse._csrlsvqr import csrlsvqr
from cusolvepy.sparse._fitting.members import Inertia
from cusolvepy.sparse._functions import (
    analyze,
    cho_factor,
    factor,
    factorized,
    ldl_factor,
    lstsq,
    lu_factor,
    qr_factor,
    spsolve,
)
from cusolvepy.sparse._objects import LDL, LU, QR, Analysis, Cholesky, Factorization, LstsqResult

__all__ = [
    "LDL",
    "LU",
    "QR",
    "Analysis",
    "Cholesky",
    "Factorization",
    "Inertia",
    "LstsqResult",
    "NotPositiveDefiniteError",
    "analyze",
    "cho_factor",
    "csrlsvqr",
    "factor",
    "factorized",
    "ldl_factor",
    "lstsq",
    "lu_factor",
    "qr_factor",
    "spsolve",
]
