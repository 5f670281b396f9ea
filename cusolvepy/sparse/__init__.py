"""Sparse direct solvers: square systems, least squares and reusable factorizations, by multifrontal QR."""

from cusolvepy import _numpy_guard  # noqa: F401
from cusolvepy.sparse._csrlsvqr import csrlsvqr
from cusolvepy.sparse._functions import analyze, factorized, lstsq, qr_factor, spsolve
from cusolvepy.sparse._qr import QR, Analysis, LstsqResult

__all__ = [
    "QR",
    "Analysis",
    "LstsqResult",
    "analyze",
    "csrlsvqr",
    "factorized",
    "lstsq",
    "qr_factor",
    "spsolve",
]
