"""The native Cholesky, LDL and LU, on fronts of chosen shapes.

Refinement would hide poor factors, so these tests go by the pivots and by the contraction, which is about the
Frobenius norm of I - F⁻¹M for the factors F.
"""

import numpy as np
import pytest
import scipy.sparse as sp
from checks import grid_laplacian, random
from figures import assert_at_most
from sparse_checks import assert_backward_stable, widen

from cusolvepy import _core
from cusolvepy._runtime import devices
from cusolvepy.sparse._factors import DOUBLE_EPS, Factors, Mode, describe_values

AMD, NATURAL = 1, 3
BAND = 32
KINDS = {"cholesky": 0, "ldl": 1, "symmetric": 1, "lu": 2}
REPORT = np.dtype([(name, "f8") for name in ("lifted", "failed", "asymmetry", "contraction")])
# Pivots and passed columns. Fronts and pivots end before, on and after the edges of bands and tiles.
SHAPES = [(30, 1), (31, 1), (32, 1), (33, 30), (32, 32), (31, 34), (64, 1), (63, 64), (64, 64), (65, 64)]
SHAPES += [(96, 33), (40, 200), (128, 70), (150, 130)]


@pytest.fixture(
    params=[(kind, code) for kind in KINDS for code in ("FD" if kind == "symmetric" else "fdFD")],
    ids=lambda pair: f"{pair[0]}-{np.dtype(pair[1])}",
)
def method(request):
    """A kind and a dtype."""
    return request.param[0], np.dtype(request.param[1])


class Analysis:
    """Of a dense boolean pattern."""

    def __init__(self, pattern, kind, ordering=NATURAL):
        self.pattern, self.kind = pattern, kind
        compressed = sp.csr_array(pattern)
        self.order, rows = np.zeros((2, len(pattern)), np.int32)
        lines = compressed.indptr.astype(np.int64), compressed.indices.astype(np.int32)
        tree = _core.square_tree(*lines, ordering, kind != "lu", None, self.order, rows)
        self.singletons = tree.counts()[1]
        self.fronts = np.frombuffer(tree.fronts(), np.int32).reshape(-1, 6)[:, :3]
        self.plan = _core.SquarePlan(tree, KINDS[kind])

    def bands(self):
        """The columns of each."""
        for first, pivots, _ in self.fronts:
            for top in range(first, first + pivots, BAND):
                yield self.order[top : min(top + BAND, first + pivots)]


class Factored(Factors):
    """A stack of dense matrices with that pattern."""

    def __init__(self, analysis, a, device, lift=1e-8):
        self.a, self.kind, self.eps = a, analysis.kind, np.finfo(a.dtype).eps
        self.reports = np.empty(len(a), REPORT)
        given = describe_values(np.ascontiguousarray(a[:, analysis.pattern]), None, None, True, 0)
        place, transposes = devices.choose(device, False), self.kind == "symmetric"
        native = analysis.plan.factor(place, None, given, transposes, lift, self.reports.view(float))
        super().__init__(a.shape[1:], a.dtype, native)
        outputs = [np.empty((*a.shape[:2], 1), dtype) for dtype in (a.dtype, np.int32, np.int32, np.int32)]
        analysis.plan.read_pivots(native, *outputs)
        self.pivots, self.exchange, *self.exponents = (output[..., 0] for output in outputs)

    def exchanges(self):
        return (self.exchange != np.arange(self.shape[0])).sum()

    def log_determinant(self):
        """Complex, for the phase."""
        logs = np.log(self.pivots.astype(complex)).sum(1) - np.log(2) * sum(self.exponents).sum(1)
        if self.kind != "lu":
            return logs
        inversions = np.triu(self.exchange[:, :, None] > self.exchange[:, None, :]).sum((1, 2))
        return logs + 1j * np.pi * (inversions % 2)

    def negatives(self):
        """A block of order 2 has one negative eigenvalue, and so a negative determinant."""
        return (self.pivots.real < 0).sum(1)

    def check(self, condition=1):
        n, unit = self.shape[0], condition * self.eps
        assert not self.reports["lifted"].any()
        assert (self.reports["failed"] == -1).all()
        assert (np.sort(self.exchange) == np.arange(n)).all()
        assert_at_most("contraction", np.max(self.reports["contraction"] / unit), 8 * n**0.5)
        sign, size = np.linalg.slogdet(widen(self.a))
        error = abs(np.exp(self.log_determinant() - size) - sign)
        summing = n * DOUBLE_EPS * (abs(size) + np.pi * n)  # what rounding can do to a sum of n logarithms
        assert_at_most("error in the determinant", np.max(error / (8 * n * unit + summing)), 1)
        if self.kind in ("cholesky", "ldl"):
            assert not self.pivots.imag.any()

    def solve(self, x, adjoint):
        """For the right-hand side that has the solution `x`."""
        a = self.a.conj().mT if adjoint else self.a
        b = a @ x
        solution, cleared = self.attempt(Mode.SHORTEST if adjoint else Mode.LEAST_SQUARES, b)
        assert cleared
        assert_backward_stable(a, solution.x, b)
        return solution


def two_children(rng, pivots, passed):
    """Two dense fronts of that shape, which pass on different columns to a wider root."""
    root = np.arange(2 * pivots, 2 * pivots + passed + 45)
    pattern = np.zeros((root[-1] + 1,) * 2, bool)
    pattern[np.ix_(root, root)] = True
    for first in (0, pivots):
        columns = np.r_[first : first + pivots, root[0], rng.choice(root[1:], passed - 1, replace=False)]
        pattern[np.ix_(columns, columns)] = True
    return pattern


def mirror(a, kind):
    return a.mT if kind == "symmetric" else a.conj().mT


def from_upper(a, kind):
    """The matrix of that kind with this upper triangle."""
    if kind == "lu":
        return a
    half = np.triu(a, 1) + a * np.eye(a.shape[-1], dtype=a.dtype) / 2
    return half + mirror(half, kind)


def phases(rng, shape, dtype):
    return rng.choice([1, -1, 1j, -1j] if dtype.kind == "c" else [1, -1], shape).astype(dtype)


def draw_partners(rng, analysis):
    """A permutation within each band and within the pattern. Unless the kind is LU, it is its own inverse."""
    partner = np.arange(len(analysis.pattern))
    for band in analysis.bands() if analysis.kind != "cholesky" else ():
        shuffled = rng.permutation(band)
        if analysis.kind == "lu" and analysis.pattern[np.ix_(band, band)].all():
            partner[band] = shuffled
            continue
        pairs = shuffled[: (band.size + 1) // 3 * 2].reshape(-1, 2)
        pairs = pairs[analysis.pattern[*pairs.T] & analysis.pattern[*pairs.T[::-1]]]
        partner[pairs] = pairs[:, ::-1]
    return partner


def draw_values(rng, analysis, dtype, items=1):
    """Well-conditioned matrices, whose dominant entries only pivoting finds, and their inertia."""
    kind, pattern, rows = analysis.kind, analysis.pattern, np.arange(len(analysis.pattern))
    degree = pattern.sum(0) + pattern.sum(1)
    a = random(rng, (items, *pattern.shape), dtype) * (pattern / np.maximum.outer(degree, degree) ** 0.5)
    negatives = []
    for item in a:
        partner = draw_partners(rng, analysis)
        units = np.ones(rows.size) if kind == "cholesky" else phases(rng, rows.size, dtype)
        if kind == "ldl":
            units = np.where(partner == rows, units.real + units.imag, units)
        item[rows, partner] += 2 * units
        negatives.append((partner < rows).sum() + (units.real < 0)[partner == rows].sum())
    return from_upper(a.astype(dtype), kind), negatives


def factor_and_check(rng, analysis, dtype, device, items=1):
    a, negatives = draw_values(rng, analysis, dtype, items)
    factored = Factored(analysis, a, device)
    factored.check()
    if analysis.kind in ("cholesky", "ldl"):
        assert factored.negatives().tolist() == negatives
    return factored


@pytest.mark.parametrize(("pivots", "passed"), SHAPES)
def test_fronts_around_the_edges_of_bands_and_tiles(device, method, rng, pivots, passed):
    kind, dtype = method
    analysis = Analysis(two_children(rng, pivots, passed), kind)
    assert analysis.fronts[:, 1:].tolist() == [[pivots, pivots + passed]] * 2 + [[passed + 45] * 2]
    factored = factor_and_check(rng, analysis, dtype, device)
    assert (factored.exchanges() > 0) == (kind != "cholesky")


def grid():
    return grid_laplacian(20).toarray() != 0


def arrow():
    """So many children that fronts without pivots add them up."""
    pattern = np.kron(np.eye(70), np.ones((6, 6))) > 0
    pattern[-30:] = pattern[:, -30:] = True
    return pattern


def small_blocks():
    block = np.repeat(np.arange(1, 19), np.arange(1, 19))
    return np.equal.outer(block, block)


def strip():
    return abs(np.subtract.outer(np.arange(300), np.arange(300))) <= 70


@pytest.mark.parametrize("pattern", [grid, arrow, small_blocks, strip])
def test_stacks_on_whole_trees(device, method, rng, pattern):
    kind, dtype = method
    factored = factor_and_check(rng, Analysis(pattern(), kind, AMD), dtype, device, items=2)
    for adjoint in (False, True):
        factored.solve(random(rng, (2, factored.shape[0], 5), dtype), adjoint)


def test_singletons_wider_than_a_tile(device, dtype, rng):
    pattern = np.tri(200, dtype=bool)
    pattern[:70, :70] = pattern[:70, :70].T
    pattern[:70, 70:], pattern[70:, :70] = True, False
    pattern[130:, 130:] = True
    analysis = Analysis(pattern, "lu")
    assert analysis.singletons == 130
    factored = factor_and_check(rng, analysis, dtype, device)
    for adjoint in (False, True):
        factored.solve(random(rng, (1, 200, 4), dtype), adjoint)


@pytest.mark.parametrize("order", [2, 3, 7, 32])
def test_pivoting_within_a_band_is_stable(device, method, rng, order):
    """No entry dominates, so rooks wander, and the diagonal is small."""
    kind, dtype = method
    a = random(rng, (40, order, order), dtype)
    a = a @ mirror(a, kind) + np.eye(order) / 8 if kind == "cholesky" else a * (1 - 0.75 * np.eye(order))
    a = from_upper(a.astype(dtype), kind)
    factored = Factored(Analysis(np.ones((order, order), bool), kind), a, device)
    factored.check(np.linalg.cond(a))
    if kind == "ldl":
        assert factored.negatives().tolist() == (np.linalg.eigvalsh(a) < 0).sum(1).tolist()


def draw_exact(rng, analysis, dtype, pivots):
    """A product of factors with so few bits that no step rounds, with blocks of order 2 or exchanged rows."""
    kind, n = analysis.kind, len(analysis.pattern)
    upper, other = np.triu(phases(rng, (2, n, n), dtype) * analysis.pattern, 1) / 64 + np.eye(n)
    rows = np.arange(n)
    for band in analysis.bands():
        if kind == "lu" and band[0] < 2 * pivots:
            rows[band] = rng.permutation(band)
        elif kind in ("ldl", "symmetric"):
            first, second = band[:-1:3], band[1::3]
            rows[first], rows[second], upper[first, second] = second, first, 0
    return (other.T @ upper)[rows] if kind == "lu" else mirror(upper, kind) @ upper[rows]


def test_sweeps_need_no_correction(device, method, rng):
    kind, dtype = method
    analysis = Analysis(two_children(rng, 75, 70), kind)
    a = np.array([draw_exact(rng, analysis, dtype, 75) for _ in range(2)], dtype)
    factored = Factored(analysis, a, device)
    factored.check()
    for columns in (1, 3, 4, 33):
        for adjoint in (False, True):
            solution = factored.solve(phases(rng, (2, a.shape[1], columns), dtype), adjoint)
            # The bound is in proportion to the last step, so after a correction it is far below eps.
            assert solution.verdicts["error"].min() >= factored.eps / 2, (columns, adjoint)


def isolate(a, columns, diagonal):
    a[columns, :] = a[:, columns] = 0
    a[columns, columns] = diagonal


def test_cholesky_reports_the_first_pivot_that_fails(device, dtype, rng):
    analysis = Analysis(two_children(rng, 100, 40), "cholesky")
    a, _ = draw_values(rng, analysis, dtype, 5)
    isolate(a[1], [70, 71, 130, 260], -1)
    isolate(a[2], [284], 0)
    isolate(a[3], [0, 100], -1)
    reports = Factored(analysis, a, device).reports
    assert reports["failed"].tolist() == [-1, 70, 284, 0, -1]
    assert_at_most("contraction", reports["contraction"][[0, 4]].max(), 8 * 285**0.5 * np.finfo(dtype).eps)


@pytest.mark.parametrize("kind", ["ldl", "symmetric", "lu"])
def test_small_pivots_are_lifted_and_keep_their_sign(device, dtype, rng, kind):
    lift, blocks = 2.0**-10, [0, 40, 70, 130, 260]
    analysis = Analysis(two_children(rng, 100, 40), kind)
    a = np.array([np.eye(285)] * 4, dtype)
    isolate(a[1], blocks, 0)
    for first in blocks:
        a[2:, first : first + 2, first : first + 2] = [
            [[1, 1], [1, 1 + gap]] for gap in (lift / 8, -lift / 8)
        ]
    factored = Factored(analysis, a, device, lift)
    assert factored.reports["lifted"].tolist() == [0, 5, 5, 5]
    assert (factored.pivots == lift).sum(1).tolist() == [0, 5, 5, 0]
    assert (factored.pivots == -lift).sum(1).tolist() == [0, 0, 0, 5]
    assert factored.reports["contraction"][0] <= factored.eps
    assert factored.reports["contraction"][1:].min() > 0.5


def test_numbers_that_are_not_finite_stay_in_their_item(device, method, rng):
    kind, dtype = method
    analysis = Analysis(two_children(rng, 40, 40), kind)
    a, _ = draw_values(rng, analysis, dtype, 4)
    clean = Factored(analysis, a, device)
    a[0, 3, 5] = a[0, 5, 3] = np.nan
    a[1, 50, 70] = a[1, 70, 50] = np.inf
    a[2] = np.nan
    spoiled = Factored(analysis, a, device)
    assert (np.sort(spoiled.exchange) == np.arange(a.shape[1])).all()
    assert (spoiled.reports["contraction"][:3] > 0.5).all()
    assert spoiled.pivots[3].tobytes() == clean.pivots[3].tobytes()
    assert spoiled.reports[3] == clean.reports[3]


@pytest.mark.parametrize("kind", ["cholesky", "ldl", "lu"])
def test_bits_repeat_for_any_number_of_threads(device, rng, monkeypatch, kind):
    analysis = Analysis(two_children(rng, 200, 150), kind)
    a, _ = draw_values(rng, analysis, np.dtype(float))
    results = set()
    for threads in ("1", "2", "5"):
        monkeypatch.setenv("CUSOLVEPY_NUM_THREADS", threads)
        factored = Factored(analysis, a, device)
        results.add(factored.pivots.tobytes() + factored.reports.tobytes() + factored.smallest.tobytes())
    assert len(results) == 1
