"""The examples and the benchmark run, and say what they should."""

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


def test_dense_benchmark(tmp_path):
    options = ("--max-gib", "0.001", "--seconds", "0", "--peers", "NumPy", "--out", tmp_path)
    assert "Device: " in output_of("benchmarks/dense.py", *options)
    assert "| 256 |" in (tmp_path / "dense.md").read_text()
