"""The options of a dense job, as _core takes them."""

from __future__ import annotations

import sys

# cs_condition_check in src/dense/dense.h.
SKIP, SCREEN, ESTIMATE = range(3)
# cs_dense_job.method, there.
_METHODS = {"auto": 0, "cusolver": -1}

# The diagonals that are read below and above the main one, and the transpose that fills the rest, or 0.
Band = tuple[int, int, int]
_ALL = sys.maxsize
_BANDS: dict[str, Band | None] = {
    **dict.fromkeys(("general", "gen", "banded"), None),
    "diagonal": (0, 0, 0),
    "tridiagonal": (1, 1, 0),
    "upper triangular": (0, _ALL, 0),
    "lower triangular": (_ALL, 0, 0),
    **dict.fromkeys(("symmetric", "sym"), (0, _ALL, 1)),
    **dict.fromkeys(("hermitian", "her", "positive definite", "pos"), (0, _ALL, 2)),
}


def band_of(assume_a: str | None, lower: bool, transposed: bool) -> Band | None:
    """Which entries are read, of A or, if it is `transposed`, of Aᵀ."""
    if assume_a is None:
        return None
    if assume_a not in _BANDS:
        raise ValueError(f"assume_a must be None or one of {', '.join(map(repr, _BANDS))}, not {assume_a!r}")
    band = _BANDS[assume_a]
    if band is None or bool(lower and band[2]) == bool(transposed):
        return band
    return band[1], band[0], band[2]


def spares_lu(assume_a: str | None) -> bool:
    """Whether it names a structure that has a cheaper solve."""
    return assume_a in ("pos", "positive definite", "diagonal", "upper triangular", "lower triangular")


def method_of(algorithm: str) -> int:
    if algorithm not in _METHODS:
        raise ValueError(f'algorithm must be "auto" or "cusolver", not {algorithm!r}')
    return _METHODS[algorithm]


def check_on_singular(on_singular: str) -> bool:
    """Whether hopeless items are to be filled with NaN."""
    if on_singular not in ("raise", "nan"):
        raise ValueError(f'on_singular must be "raise" or "nan", not {on_singular!r}')
    return on_singular == "nan"
