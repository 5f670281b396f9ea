"""Matchings, and the scales that come of them, against SciPy's dense assignment."""

import numpy as np
import pytest
import scipy.sparse as sp
from checks import grid_laplacian
from scipy.optimize import linear_sum_assignment

from cusolvepy import _core
from cusolvepy.sparse._entries import Entries, Scaling


def pattern(rng, rows, cols):
    return rng.random((rows, cols)) < rng.choice([0.05, 0.15, 0.5])


def structural_rank(mask):
    return mask[linear_sum_assignment(mask, maximize=True)].sum()


def test_the_matched_columns_make_the_structural_rank(rng):
    for _ in range(300):
        mask = pattern(rng, *rng.integers(1, 25, 2))
        stored = sp.csr_array(mask | pattern(rng, *mask.shape), dtype=float)
        stored.data[:] = mask[stored.nonzero()]  # stored zeros match nothing
        matched = np.delete(mask, Entries.of_sparse(stored).unmatched_columns(), axis=1)
        assert matched.shape[1] == structural_rank(matched) == structural_rank(mask)


def test_long_augmenting_paths_need_no_deep_stack(rng):
    n = 500_000
    chain = sp.diags_array([1.0, 1.0], offsets=[0, 1], shape=(n, n), format="csr")[:, ::-1]
    grid = grid_laplacian(300)[rng.permutation(90_000)]
    assert [Entries.of_sparse(a).unmatched_columns().size for a in (chain, grid)] == [0, 0]


@pytest.mark.parametrize("digits", [1, 12, 140])
def test_square_scales_bring_the_heaviest_matching_to_the_top(rng, digits):
    for _ in range(100):
        n = rng.integers(1, 30)
        mask = pattern(rng, n, n) | np.eye(n, dtype=bool)[rng.permutation(n)]
        a = mask * 10 ** rng.uniform(-digits, digits, (n, n))
        entries = Entries.of_sparse(sp.csr_array(a))
        scaled = entries.scaled(entries.exponents(Scaling.SQUARE)).sparse().toarray()
        heaviest = linear_sum_assignment(np.log2(a, where=mask, out=np.full((n, n), -np.inf)), maximize=True)
        assert scaled.max() <= 4
        assert scaled[heaviest].min() >= 1 / (4 * n)


def match_heaviest(a):
    """Each column's row, and the logarithms of the scaled entries."""
    n = a.shape[0]
    rows, (row_logs, column_logs) = np.empty(n, np.int32), np.empty((2, n))
    logs = np.log2(abs(a.data))
    _core.match_heaviest(
        a.indptr.astype(np.int64), a.indices.astype(np.int32), logs, rows, row_logs, column_logs
    )
    return rows, logs + np.repeat(row_logs, np.diff(a.indptr)) + column_logs[a.indices]


@pytest.mark.parametrize("ties", [False, True])
def test_the_heaviest_matching_is_scaled_to_ones_and_nothing_is_larger(rng, ties):
    for _ in range(100):
        n = rng.integers(1, 40)
        mask = pattern(rng, n, n) | np.eye(n, dtype=bool)[rng.permutation(n)]
        logs = rng.integers(3, size=(n, n)) if ties else rng.uniform(-40, 40, (n, n))
        a = sp.csr_array(mask * 2.0**logs)
        rows, scaled = match_heaviest(a)
        best = linear_sum_assignment(np.where(mask, logs, -np.inf), maximize=True)
        assert sorted(rows) == list(range(n))
        assert logs[rows, np.arange(n)].sum() == pytest.approx(logs[best].sum(), abs=1e-8)
        assert scaled.max() <= 1e-9
        assert (scaled[rows[a.indices] == a.nonzero()[0]] >= -1e-9).sum() == n


def test_a_heaviest_matching_that_gives_up_is_completed(rng):
    for _ in range(50):
        mask = rng.random((30, 30)) < 0.06
        rows, _ = match_heaviest(sp.csr_array(mask * rng.uniform(1, 9, mask.shape)))
        columns = np.flatnonzero(rows >= 0)
        assert mask[rows[columns], columns].all()
        assert len(set(rows[columns])) == len(columns) == structural_rank(mask)
