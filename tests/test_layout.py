"""Includes point down the list of folders, and no two files need each other."""

import ast
import graphlib
import re

from backends import ROOT

FOLDERS = ["python", "sparse", "dense", "vendor", "frontal", "ordering", "pattern"]
FOLDERS += ["cuda", "cpu", "device", "backend", "base"]


def includes():
    for path in (ROOT / "src").rglob("*.[ch]*"):
        for name in re.findall(r'#include "(.*)"', path.read_text()):
            yield path.relative_to(ROOT / "src").as_posix(), name


def assert_acyclic(edges):
    sorter = graphlib.TopologicalSorter()
    for user, used in edges:
        sorter.add(user, *{used} - {user})
    assert len(list(sorter.static_order())) > 20


def test_includes_point_down():
    for user, used in includes():
        assert FOLDERS.index(user.split("/")[0]) <= FOLDERS.index(used.split("/")[0]), (user, used)


def test_no_c_file_needs_itself():
    assert_acyclic((user.split(".")[0], used.split(".")[0]) for user, used in includes())


def test_no_module_needs_itself():
    sources = [path.relative_to(ROOT) for path in ROOT.glob("cusolvepy/**/*.py")]
    paths = {".".join(path.with_suffix("").parts): ROOT / path for path in sources}
    assert_acyclic(
        (user, used)
        for user, path in paths.items()
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom)
        for used in {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)} & paths.keys()
    )
