"""Sparse solves by QR."""

from .. import _numpy_guard  # noqa: F401
from ._csrlsvqr import csrlsvqr

__all__ = ["csrlsvqr"]
