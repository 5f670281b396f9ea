"""The analysis for Cholesky, LDL and LU, against a dense symbolic factorization."""

import numpy as np
import pytest
import scipy.sparse as sp
from faults import sweep
from numpy.testing import assert_allclose, assert_array_equal

from cusolvepy import _core, sparse

AUTO, AMD, ND, NATURAL, GIVEN = range(5)


class Tree:
    def __init__(self, a, method=AUTO, symmetric=True, matched=None, order=None):
        a = sp.csr_array(a)
        a.sum_duplicates()
        n = a.shape[0]
        self.a, self.symmetric = a, symmetric
        self.matched = None if matched is None else np.asarray(matched, np.int32)
        self.order = np.zeros(n, np.int32) if order is None else np.array(order, np.int32)
        self.rows = np.empty(n, np.int32)
        pattern = a.indptr.astype(np.int64), a.indices.astype(np.int32)
        self.core = _core.square_tree(*pattern, method, symmetric, self.matched, self.order, self.rows)
        self.entries, self.singletons = self.core.counts()
        self.fronts = np.frombuffer(self.core.fronts(), np.int32).reshape(-1, 6)[:, :4]

    def again(self):
        order = np.empty_like(self.order)
        self.core.elimination_order(order)
        return Tree(self.a, GIVEN, self.symmetric, self.matched, order)


def check(tree):
    """Each front has just the columns that its entries and children bring, and the factors fit in them."""
    n = tree.a.shape[0]
    assert sorted(tree.order) == list(range(n))
    moved = tree.matched is not None and not tree.symmetric
    assert np.array_equal(tree.rows, tree.matched[tree.order] if moved else tree.order)
    b = tree.a.toarray()[np.ix_(tree.rows, tree.order)] != 0
    stored, passed = np.zeros((n, n), bool), np.zeros((len(tree.fronts), n), bool)
    subtree = np.ones(len(tree.fronts), int)
    end = 0
    for front, (first, pivots, cols, parent) in enumerate(tree.fronts):
        assert first == end
        assert not passed[front, :first].any()
        end += pivots
        own = passed[front] | b[first:end].any(0) | b[:, first:end].any(1)
        own[:first], own[first:end] = False, True
        assert own.sum() == cols
        stored[first:end] = own
        assert (tree.fronts[front + 1 - subtree[front] : front, 3] <= front).all()
        if front < tree.singletons:
            assert (pivots, parent) == (1, -1)
            assert not (b[first, end:].any() and b[end:, first].any())
        elif parent < 0:
            assert cols == pivots
        else:
            passed[parent, end:] |= own[end:]
            subtree[parent] += subtree[front]
    assert end == n
    assert np.triu(stored).sum() == tree.entries
    for k in range(n):
        b[k + 1 + np.flatnonzero(b[k + 1 :, k]), k + 1 :] |= b[k, k + 1 :]
    assert not (np.triu(b | b.T) & ~stored).any()
    twin = tree.again()
    assert np.array_equal(twin.order, tree.order)
    assert np.array_equal(twin.fronts, tree.fronts)
    assert twin.singletons == tree.singletons


def grid(*sides):
    a = sp.eye_array(1)
    for side in sides:
        a = sp.kronsum(a, sp.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(side, side)))
    return sp.csr_array(a)


def scattered(n, per_row, seed):
    rng = np.random.default_rng(seed)
    count = int(n * per_row)
    return sp.csr_array((np.ones(count), rng.integers(n, size=(2, count))), shape=(n, n))


def bordered(a, rows):
    return sp.block_array([[a, np.ones((a.shape[0], rows))], [np.ones((rows, a.shape[0])), None]])


PATTERNS = {
    "empty": lambda: sp.csr_array((0, 0)),
    "zero": lambda: sp.csr_array((5, 5)),
    "dense": lambda: np.ones((70, 70)),
    "chain": lambda: grid(400),
    "grid": lambda: grid(21, 23),
    "solid": lambda: grid(8, 7, 9),
    "blocks": lambda: sp.kron(grid(14, 13), np.ones((3, 3))),
    "arrow": lambda: bordered(sp.eye_array(600), 2),
    "bordered": lambda: bordered(grid(20, 20), 1),
    "thin": lambda: scattered(500, 1.2, 1),
    "thick": lambda: scattered(300, 4, 2),
}


@pytest.mark.parametrize("method", [AUTO, AMD, ND, NATURAL, GIVEN])
@pytest.mark.parametrize("name", PATTERNS)
def test_fronts_hold_the_factors(name, method):
    a = sp.csr_array(PATTERNS[name]())
    rng = np.random.default_rng(0)
    order, matched = rng.permutation(a.shape[0]), rng.permutation(a.shape[0])
    check(Tree(a + a.T, method, order=order))
    check(Tree(a[np.argsort(matched)], method, False, matched, order))


@pytest.mark.parametrize("method", [AMD, ND, NATURAL, GIVEN])
def test_pairs_share_a_front_and_a_band(method):
    n = 400
    rng = np.random.default_rng(3)
    pairs = rng.permutation(n)[:260].reshape(-1, 2)
    matched = np.arange(n)
    matched[pairs] = pairs[:, ::-1]
    a = scattered(n, 2, 4) + sp.eye_array(n, format="csr")[matched]
    tree = Tree(a + a.T, method, matched=matched, order=rng.permutation(n))
    check(tree)
    first, second = np.sort(np.argsort(tree.order)[pairs]).T
    start = np.repeat(tree.fronts[:, 0], tree.fronts[:, 1])
    assert np.array_equal(second, first + 1)
    assert np.array_equal(start[first], start[second])
    assert ((first - start[first]) % 2 == 0).all()


@pytest.mark.parametrize("length", [3, 4, 7, 10])
def test_a_cycle_is_cut_into_pairs_and_leaves_a_diagonal_entry_single(length):
    matched = np.roll(np.arange(length), 1)
    a = sp.eye_array(length, format="lil")[matched]
    a[1, 1] = 1
    tree = Tree(a + a.T, NATURAL, matched=matched)
    check(tree)
    paired = tree.order[tree.order != 1] if length % 2 else tree.order
    assert all(matched[i] == j or matched[j] == i for i, j in paired.reshape(-1, 2))


def test_a_permuted_triangular_matrix_has_no_fill():
    n = 20000
    rng = np.random.default_rng(5)
    a = sp.csr_array(sp.tril(scattered(n, 6, 6) + grid(n)))
    rows, columns = rng.permutation(n), rng.permutation(n)
    tree = Tree(a[rows][:, columns], AUTO, False, np.argsort(rows)[columns])
    assert (tree.entries, tree.singletons) == (a.nnz, n)


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("bad", [[0, 0, 1], [0, 1, 3], [-1, 0, 1]])
def test_permutations_are_checked(bad, symmetric):
    with pytest.raises(ValueError, match="matched is not a permutation"):
        Tree(grid(3), AUTO, symmetric, bad)
    with pytest.raises(ValueError, match="ordering is not a permutation"):
        Tree(grid(3), GIVEN, symmetric, order=bad)


def children(tree):
    return np.bincount(tree.fronts[:, 3] + 1)[1:]


@pytest.mark.parametrize("method", [AMD, ND])
def test_the_leaves_of_an_arrow_are_summed_in_groups(method):
    tree = Tree(bordered(sp.eye_array(20000), 3), method)
    sums = tree.fronts[tree.fronts[:, 1] == 0]
    assert children(tree).max() <= 12
    assert (sums[:, 2] == 3).all()
    assert len(sums) < 20000 / 6


def test_identical_columns_are_ordered_as_one():
    nodes = Tree(grid(30, 31), ND)
    unknowns = Tree(sp.kron(grid(30, 31) + sp.eye_array(930), np.ones((3, 3))), ND)
    assert (unknowns.order.reshape(-1, 3) == unknowns.order[::3, None] + np.arange(3)).all()
    assert unknowns.entries < 9 * nodes.entries


def ring(side):
    return grid(side) + sp.coo_array(([1, 1], ([0, side - 1], [side - 1, 0])))


@pytest.mark.parametrize(
    ("a", "share"),
    [
        (lambda: grid(200, 200), 0.9),
        (lambda: grid(24, 24, 24), 0.7),
        (lambda: grid(10, 10, 200), 1.3),
        (lambda: sp.kronsum(ring(150), ring(150)), 1.1),
        (lambda: sp.kronsum(ring(150), grid(150)), 1.1),
        (lambda: sp.block_diag([grid(100, 100), grid(20, 20, 20), grid(5000)]), 0.9),
    ],
    ids=["plane", "cube", "beam", "torus", "tube", "pieces"],
)
def test_dissection_of_lattices_beside_minimum_degree(a, share):
    assert Tree(a(), ND).entries < share * Tree(a(), AMD).entries


@pytest.mark.parametrize("reach", [0, 1], ids=["levels", "multilevel"])
def test_separators_avoid_heavy_vertices(reach):
    """A state, a control and a multiplier at each point. The last two are paired, and states can cut."""
    line, eye = grid(80) + sp.eye_array(80), sp.eye_array(6400)
    c = sp.kron(line, line) if reach else sp.kronsum(line, line)
    a = sp.block_array([[eye, None, c], [None, eye, eye], [c, eye, None]])
    tree = Tree(a, ND, matched=np.arange(19200).reshape(3, -1)[[0, 2, 1]].ravel())
    first, pivots = tree.fronts[-1, :2]
    assert (tree.order[first : first + pivots] < 6400).mean() > 0.6


def test_a_dissection_by_levels_holds_the_factors():
    check(Tree(grid(30, 32), ND))


def test_a_long_chain_gets_a_short_tree():
    fronts = Tree(grid(20000)).fronts
    depth = np.zeros(len(fronts) + 1, int)
    for front in reversed(range(len(fronts))):
        depth[front] = depth[fronts[front, 3]] + 1
    assert depth.max() < 30


def paired(a):
    """A saddle-point pattern with the matching that pairs its two halves."""
    n = a.shape[0]
    a = a + sp.eye_array(n)
    return sp.block_array([[sp.eye_array(n), a], [a, None]]), AUTO, True, np.roll(np.arange(2 * n), n)


@pytest.mark.parametrize(
    "make",
    [
        lambda: (grid(300, 300),),
        lambda: (sp.kron(grid(20, 20, 20) + sp.eye_array(8000), np.ones((2, 2))),),
        lambda: (scattered(40000, 1.6, 7) + sp.eye_array(40000), ND, False),
        lambda: paired(grid(150, 150)),
    ],
    ids=["plane", "twins", "singletons", "pairs"],
)
def test_the_tree_does_not_depend_on_the_threads_and_can_be_made_again(make, monkeypatch):
    arguments, trees = make(), []
    for threads in ("1", "2", "16"):
        monkeypatch.setenv("CUSOLVEPY_NUM_THREADS", threads)
        trees.append(Tree(*arguments))
    for tree in [*trees[1:], trees[0].again()]:
        assert np.array_equal(tree.order, trees[0].order)
        assert np.array_equal(tree.fronts, trees[0].fronts)


@pytest.mark.parametrize(
    "make",
    [
        lambda: (grid(26, 27), ND),
        lambda: (bordered(sp.eye_array(300), 2), AMD),
        lambda: (scattered(200, 2, 8), GIVEN, False, np.roll(np.arange(200), 1), np.arange(200)),
        lambda: paired(grid(5, 5)),
    ],
    ids=["levels", "sums", "singletons", "pairs"],
)
def test_any_allocation_may_fail(make, strict):
    arguments = make()
    expected = Tree(*arguments).fronts
    assert (
        sweep(strict, lambda: Tree(*arguments).fronts, lambda found: assert_array_equal(found, expected)) > 10
    )


def test_the_picture_covers_the_entries_and_the_fill():
    tree = Tree(scattered(64, 2, 9), AMD, False)
    lines = np.empty(64, np.int64)
    tree.core.picture(lines)
    drawn = lines[:, None] >> np.arange(64) & 1
    b = tree.a.toarray()[np.ix_(tree.rows, tree.order)]
    assert drawn.sum() == tree.entries
    assert drawn[np.triu(b + b.T) != 0].all()


@pytest.mark.parametrize(
    "make",
    [
        lambda: sp.tril(grid(30000)),
        lambda: sp.tril(bordered(grid(60, 50), 40)),
        lambda: sp.tril(scattered(3000, 5, 10)) + scattered(3000, 0.02, 11),
        lambda: bordered(sp.eye_array(3000), 2),
        lambda: bordered(sp.kron(sp.eye_array(30), np.ones((40, 40))), 70),
    ],
    ids=["bidiagonal", "triangular", "nearly triangular", "arrow", "bordered blocks"],
)
def test_sweeps_take_singletons_and_sums(make, device, rng):
    a = sp.csr_array(make())
    a.data = rng.uniform(-1, 1, a.nnz)
    a = sp.csr_array(a + sp.diags_array(1 + abs(a).sum(0) + abs(a).sum(1)))
    x = rng.standard_normal(a.shape[0])
    with sparse.lu_factor(a, device=device) as factors:
        assert_allclose(factors.solve(a @ x), x, atol=1e-12)
        assert_allclose(factors.solve(a.T @ x, trans="T"), x, atol=1e-12)
        assert factors.method == "lu"
