"""Bounds that keep what they measured. `pytest --figures` lists each test's closest call on each backend."""

import pytest

_measured = []


def assert_at_most(figure, value, bound):
    _measured.append((figure, float(value), float(bound)))
    assert value <= bound, figure


def assert_below(figure, value, bound):
    assert_at_most(figure, value, bound)
    assert value < bound, figure


def pytest_addoption(parser):
    parser.addoption("--figures", action="store_true", help="list the measured errors beside their bounds")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    _measured.clear()
    try:
        return (yield)
    finally:
        if item.config.getoption("--figures"):
            where = "cuda" if item.get_closest_marker("on_cuda") else "host"
            item.user_properties += [("figure", (where, *entry)) for entry in _measured]


def share(value, bound):
    """NaN is the worst of all."""
    return value / bound if value <= bound else float("inf")


def pytest_terminal_summary(terminalreporter):
    closest = {}
    for report in (*terminalreporter.getreports("passed"), *terminalreporter.getreports("failed")):
        test, _, case = report.nodeid.removeprefix("tests/").partition("[")
        for name, entry in getattr(report, "user_properties", ()):
            if name == "figure":
                where, figure, value, bound = entry
                call = share(value, bound), f"{value:.3g} of {bound:.3g} {case.rstrip(']')}"
                closest[where, test, figure] = max(call, closest.get((where, test, figure), call))
    if closest:
        terminalreporter.section("figures")
    for key, (_, text) in sorted(closest.items()):
        terminalreporter.line("{}  {}  {}: {}".format(*key, text))
