"""The build's choice of a CUDA toolkit."""

import runpy

import pytest
from backends import ROOT

toolkit = runpy.run_path(ROOT / "tools/toolkit.py")


def fake_toolkit(root, release, compiling):
    for name in (
        "include/cusolverDn.h",
        "lib/libcudart_static.a",
        *(f"lib/lib{name}.so" for name in toolkit["LIBRARIES"]),
        "bin/nvcc",
    ):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch(0o755)
    (root / "bin/nvcc").write_text(
        f'#!/bin/sh\n[ "$1" = --version ] && echo release {release} && exit\n{compiling}\n'
    )
    return str(root)


@pytest.mark.process
def test_a_toolkit_that_cannot_compile_here_is_passed_over(tmp_path, monkeypatch, capsys):
    clash = "echo 'mathcalls.h: error: exception specification of rsqrt' >&2; exit 1"
    monkeypatch.setenv("CUDA_HOME", fake_toolkit(tmp_path / "first", "13.0", clash))
    monkeypatch.setenv("CUDA_PATH", fake_toolkit(tmp_path / "second", "12.4", "true"))
    assert toolkit["installed"]().version == 12040
    assert "exception specification of rsqrt" in capsys.readouterr().err
