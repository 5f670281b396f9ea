"""What a notebook shows."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from checks import grid_laplacian
from sparse_checks import convection, scattered
from test_sparse_qr import with_singletons

import cusolvepy as cs
from cusolvepy._display import size_text


def facts_of(shown):
    return {row[0].text: row[1].text for row in ElementTree.fromstring(shown._repr_html_()).iter("tr")}


def picture_of(shown):
    svg = ElementTree.fromstring(shown._repr_html_()).find("svg")
    picture = np.zeros([int(svg.get("viewBox").split()[-1])] * 2, bool)
    for start, line, end in re.findall(r"M(\d+) (\d+)H(\d+)", svg[0].get("d")):
        picture[int(line), int(start) : int(end)] = True
    return picture


def test_sizes():
    sizes = [size_text(count) for count in (0, 1023, 1024, 3 << 19, 5 << 30, 1 << 52)]
    assert sizes == ["0 bytes", "1023 bytes", "1.0 KiB", "1.5 MiB", "5.0 GiB", "4096.0 TiB"]


def test_lu(device):
    a = np.stack([np.eye(2), np.zeros((2, 2)), np.diag([1, 1e-20]), np.zeros((2, 2))])
    with pytest.warns(scipy.linalg.LinAlgWarning):
        factors = cs.lu_factor(a, device=device)
    memory = size_text(factors.nbytes)
    assert repr(factors) == f"<LU of shape (4, 2, 2), float64, on {factors.device}, {memory}>"
    assert facts_of(factors) == {
        "Device": factors.device,
        "Shape": "4 × 2 × 2",
        "Type": "float64",
        "Memory": memory,
        "Rank": "2 singular, 1 ill-conditioned",
    }
    assert [facts_of(factors.item(k))["Rank"] for k in (0, 1)] == ["full", "singular"]
    factors.close()
    assert facts_of(factors)["Memory"] == "closed"


def test_qr_and_its_analysis(device):
    a = grid_laplacian(6)
    factors = cs.sparse.qr_factor(a, device=device)
    facts, analysis = facts_of(factors), factors.analysis
    assert (facts["Device"], facts["Shape"], facts["Rank"]) == (factors.device, "36 × 36", "35")
    assert (
        facts["Fill"]
        == facts_of(analysis)["Fill"]
        == f"{analysis.nnz_r} entries in R, {analysis.nnz_r / a.nnz:.1f} times A's"
    )
    assert facts["Memory"] == size_text(factors.nbytes)
    assert repr(factors) == f"<QR of shape (36, 36), float64, on {factors.device}, {facts['Memory']}>"
    assert repr(analysis) == f"<Analysis of shape (36, 36), {analysis.nnz_r} entries in R>"
    assert facts_of(analysis)["Memory"].startswith(size_text(analysis.memory()))
    factors.refactor(np.stack([a.data, abs(a.data) + (a.data > 0)]))
    assert facts_of(factors)["Rank"] == "35 to 36"
    factors.close()
    assert facts_of(factors)["Memory"] == "closed"
    assert repr(factors).endswith("closed>")


@pytest.mark.parametrize("shape", [(0, 0), (3, 0), (2, 2)])
def test_matrices_with_no_entries(shape):
    factors = cs.sparse.qr_factor(sp.csr_array(shape), device="cpu")
    assert (facts_of(factors)["Rank"], facts_of(factors.analysis)["Entries in A"]) == ("0", "0")


@pytest.mark.parametrize("ordering", ["amd", "nd", "natural"])
@pytest.mark.parametrize("shape", [(64, 64), (90, 50), (40, 70)], ids=str)
def test_a_small_picture_is_the_stored_pattern_of_r(rng, ordering, shape):
    a = scattered(rng, *shape, per_row=1)
    analysis = cs.sparse.analyze(a, ordering=ordering)
    picture, tall = picture_of(analysis), (a if shape[0] >= shape[1] else a.T).toarray()
    r = np.linalg.qr(tall[:, analysis.permutation], mode="r")
    assert picture.sum() == analysis.nnz_r
    assert picture[abs(r) > 1e-12].all()


@pytest.mark.parametrize("singletons", [False, True])
def test_a_large_picture_covers_r(rng, singletons):
    a = with_singletons(rng, convection(18), 3, np.float64) if singletons else convection(30)
    analysis = cs.sparse.analyze(a, ordering="nd")
    picture, n = picture_of(analysis), a.shape[1]
    rows, cols = np.nonzero(abs(np.linalg.qr(a.toarray()[:, analysis.permutation], mode="r")) > 1e-12)
    needed = np.zeros((64, 64), bool)
    needed[rows * 64 // n, cols * 64 // n] = True
    assert picture[needed].all()
    assert picture.sum() <= 1.2 * needed.sum()
