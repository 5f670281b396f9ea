"""The examples, the manual's code and the benchmark run, and say what they should."""

import importlib.util
import os
import re
import subprocess
import sys

import pytest
from backends import ROOT

pytestmark = pytest.mark.process


def output_of(script, *arguments):
    done = subprocess.run([sys.executable, ROOT / script, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_quickstart():
    text = output_of("examples/quickstart.py")
    assert "no solution at [7]" in text
    assert [float(value) < 1e-7 for value in re.findall(r"residual (\S+)", text)] == [True] * 3


def test_solve_loop():
    lines = output_of("examples/solve_loop.py").splitlines()
    assert len(lines) == 4
    assert len({line.split(",", 1)[1] for line in lines}) == 1


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("low_level_lu", "x = [1. 2. 3.]"),
        ("low_level_csrlsvqr", "singularity = -1 x = [1.0, 0.5, 0.25, 0.125]"),
    ],
)
def test_low_level_examples(cuda, name, text):
    assert output_of(f"examples/{name}.py").strip() == text


@pytest.fixture(params=["cpu", "cuda"])
def default_device(request, monkeypatch):
    if request.param == "cuda":
        request.getfixturevalue("cuda")
    monkeypatch.setenv("CUSOLVEPY_DEVICE", request.param)


def figures(name, text):
    return [float(value) for value in re.findall(rf"{name} (\d\S*\d)", text)]


def test_scattering_sweep(default_device):
    text = output_of("examples/scattering_sweep.py", "--elements=400", "--frequencies=2", "--directions=8")
    assert [error < 1e-4 for error in figures("discretization error", text)] == [True] * 2
    assert figures("differ by", text)[0] < 1e-11


def test_stiff_cells(default_device):
    pytest.importorskip("scipy", "1.16")
    text = output_of("examples/stiff_cells.py", "--cells=20000", "--steps=2")
    assert text.count("5 of 20,000 cells") == 2
    assert figures("differ by", text)[0] < 1e-11


def test_pose_graph(default_device):
    text = output_of("examples/pose_graph.py", "--lanes=30")
    assert figures("to", text)[0] < figures("from", text)[0] / 3
    assert figures("differ by", text)[0] < 1e-6


def test_vibration_modes(default_device):
    text = output_of("examples/vibration_modes.py", "--cells=10")
    lowest = figures("unknowns:", text)
    assert 500 < lowest[0] < 700 < lowest[1]  # a slender beam's formula gives 670 Hz for the clamped block
    assert figures("differ by", text)[0] < 1e-8


def test_interior_point(default_device):
    text = output_of("examples/interior_point.py", "--side=20")
    assert re.search(r"inertia corrections: [1-9]", text)
    assert "positive=800, negative=400, zero=0" in text
    assert figures("differ by", text)[0] < 1e-8


def test_fixed_effects(default_device):
    text = output_of("examples/fixed_effects.py")
    assert "20,043 coefficients" in text
    assert figures("differ by", text)[0] < 1e-9
    assert 0.93 < figures("hold the truth is", text)[0] < 0.97


def test_conductivity_by_torch(default_device, tmp_path):
    for name in ("torch", "matplotlib"):
        pytest.importorskip(name)
    options = "--side=24", "--electrodes=6", "--steps=150", f"--device={os.environ['CUSOLVEPY_DEVICE']}"
    text = output_of("examples/conductivity.py", *options, f"--picture={tmp_path / 'field.png'}")
    assert figures("differ by", text)[0] < 1e-5
    assert figures("is off by", text)[0] < 0.6
    assert (tmp_path / "field.png").read_bytes().startswith(b"\x89PNG")


def test_dask_cluster():
    if not importlib.util.find_spec("distributed"):
        pytest.skip("Dask is not installed")
    text = output_of("examples/dask_cluster.py")
    assert "singular matrix at [3]" in text
    assert [residual < 1e-13 for residual in figures("residual", text)] == [True] * 2
    assert figures("differ by", text)[0] < 1e-13
    assert "the likeliest decay is 0.5," in text


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # Jupyter's own
def test_the_notebook_with_or_without_torch_and_jax(tmp_path, monkeypatch):
    nbclient, nbformat = map(pytest.importorskip, ("nbclient", "nbformat"))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbclient.execute(nbformat.read(ROOT / "examples/tour.ipynb", 4), cwd=tmp_path)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    text = "".join(output.get("text", "") for output in outputs)
    pages = [output.data["text/html"] for output in outputs if "text/html" in output.get("data", ())]
    optional = sum(bool(importlib.util.find_spec(name)) for name in ("torch", "jax"))
    assert ["<svg" in page for page in pages] == [False, True, True, True]
    assert [value < 1e-9 for value in figures("(?:residual|error)", text)] == [True] * (9 + optional)
    assert all(part in text for part in ("rank 200 of 201", "rank 6399 of 6400", "cholesky In", "ldl In"))
    assert figures("variance", text) == pytest.approx(figures(", and", text)[:1], rel=0.1)


def code_of(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


PAGES = [page for page in [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))] if code_of(page)]


LIBRARIES = {"cupy": r"\bcupyx?\b", "torch": r"\btorch\b", "jax": r"\b(jax|jnp)\b"}


def libraries_in(block):
    return {name for name, pattern in LIBRARIES.items() if re.search(pattern, block)}


@pytest.mark.parametrize(
    ("page", "extra"),
    [
        pytest.param(page, extra, id="-".join([page.name, *extra]))
        for page in PAGES
        for extra in ([], ["torch"], ["jax"])
        if libraries_in("".join(code_of(page))) >= set(extra)
    ],
)
def test_the_manual(default_device, request, tmp_path, page, extra):
    """A page's blocks run as one script: alone, and with each optional library. CuPy's run only on a GPU."""
    libraries = {*extra}
    for name in extra:
        pytest.importorskip(name)
    if request.node.callspec.params["default_device"] == "cuda" and "import cupy" in page.read_text():
        request.getfixturevalue("peer")("cupy")
        libraries.add("cupy")
    script = tmp_path / "page.py"
    blocks = [block for block in code_of(page) if libraries_in(block) <= libraries]
    script.write_text(
        "\n".join(["import warnings; warnings.simplefilter('error')", *blocks, "print('done')"])
    )
    assert output_of(script).endswith("done\n")


def test_the_manuals_links():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-").lower() for text in headings]


def test_gpu_array_benchmark(peer):
    peer("cupy")
    assert "| 256 |" in output_of("benchmarks/gpu_arrays.py", "--sizes=256", "--seconds=0")


def test_dense_benchmark(tmp_path):
    options = ("--max-gib", "0.001", "--seconds", "0", "--peers", "NumPy", "--out", tmp_path)
    assert "Device: " in output_of("benchmarks/dense.py", *options)
    assert "| 256 |" in (tmp_path / "dense.md").read_text()


def test_small_calls_benchmark():
    assert "float64" in output_of("benchmarks/small_calls.py", "--sizes=3", "--rounds=1", "--dtypes=float64")


def test_jax_benchmark():
    pytest.importorskip("jax")
    text = output_of("benchmarks/gradients_jax.py", "lap2d_30", "--budget=0", "--steps=2")
    assert "of 1 within 1.2 times" in text
    assert "cusolvepy +0.00 MB" in text
