"""Imported ahead of whatever needs NumPy, to explain the one case in which it cannot be had."""

try:
    import numpy  # noqa: F401
except ImportError as error:
    raise ImportError(
        "cusolvepy's NumPy interface needs NumPy, which did not load. It never loads in an isolated "
        "subinterpreter: there, use cusolvepy.cusolver, which needs only the buffer protocol."
    ) from error
