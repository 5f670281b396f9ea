"""What the scenario scripts share. Each is run as `python SCRIPT BACKEND NAME`."""

import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

BACKEND = sys.argv[1]
DEVICE = "cpu" if BACKEND == "cpu" else "cuda"


def prepare():
    """Returns the strict backend, installed, if that is the one under test."""
    if BACKEND != "strict":
        return None
    from backends import Strict

    from cusolvepy._runtime import devices

    devices.cpu()
    strict = Strict(os.environ["STRICT_FOLDER"])
    strict.install()
    return strict


def system(n, stack=()):
    import numpy as np

    rng = np.random.default_rng(n)
    return rng.random((*stack, n, n)) + n * np.eye(n), rng.random(n)


def check_solve(n=50, device=DEVICE, solver=None):
    import cusolvepy as cs

    a, b = system(n)
    x = solver(b) if solver else cs.solve(a, b, device=device)
    assert abs(a @ x - b).max() < 1e-12


def raises(kind, text, call):
    try:
        call()
    except kind as error:
        message = str(error)
    else:
        raise AssertionError(f"no {kind.__name__}")
    assert text in message, message


def run(names):
    strict = prepare()
    names[sys.argv[2]](*[strict][: names[sys.argv[2]].__code__.co_argcount])
    if strict:
        strict.check()
    print("finished")
