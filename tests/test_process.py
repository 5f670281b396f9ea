"""A good guest in any process. Each test runs a scenario of tests/scenarios in a process of its own."""

import importlib.util
import os
import subprocess
import sys

import pytest
from backends import ROOT, build_strict

pytestmark = pytest.mark.process


def run_scenario(script, backend, name, **settings):
    command = [sys.executable, ROOT / "tests/scenarios" / script, backend, name]
    environment = {**os.environ, "STRICT_FOLDER": build_strict(), **settings}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    print(done.stdout)
    assert (done.returncode, done.stdout.splitlines()[-1:]) == (0, ["finished"]), done.stderr
    return done.stderr


@pytest.mark.threads
@pytest.mark.parametrize("name", ["threads", "exit_with_live_objects", "exit_during_a_solve", "import_again"])
def test_on_every_device(device, backend, name):
    assert run_scenario("guest.py", backend, name) == ""


@pytest.mark.parametrize("name", ["interrupt", "thread_limits"])
def test_signals_and_thread_counts(device, backend, name):
    assert run_scenario("guest.py", backend, name) == ""


@pytest.mark.parametrize("name", ["sparse", "scans", "dense", "middle"])
def test_the_tour_of_the_kernels(gpu, backend, name):
    assert run_scenario("kernels.py", backend, name) == ""


@pytest.mark.threads
def test_threads_share_a_handle(gpu, backend):
    assert run_scenario("guest.py", backend, "threads_share_a_handle") == ""


@pytest.mark.parametrize("name", ["fork_before_use", "fork_after_use", "reset"])
def test_forks_and_resets(gpu, backend, name):
    assert run_scenario("guest.py", backend, name) == ""


def test_a_fork_while_another_thread_holds_a_lock():
    assert run_scenario("guest.py", "cpu", "fork_while_locked") == ""


@pytest.mark.skipif(sys.version_info < (3, 12), reason="isolated subinterpreters came with Python 3.12")
def test_subinterpreters(gpu, backend):
    run_scenario("interpreters.py", backend, "two_interpreters")


@pytest.mark.parametrize(
    ("name", "needs"),
    [
        ("peers_first", ["cupy", "torch", "jax"]),
        ("peers_second", ["cupy", "torch", "jax"]),
        ("reset_by_another_runtime", ["cupy"]),
        ("fatal_error", ["cupy"]),
        ("waiting_is_idle", ["cupy"]),
        ("another_process_keeps_the_gpu_busy", ["cupy"]),
        ("private_context", []),
        ("arrays_that_name_no_stream", ["cupy"]),
        ("another_threads_graph_capture", ["torch"]),
        ("metis_leaves_the_process_alone", []),
    ],
)
def test_beside_other_users_of_cuda(cuda, need_gpu_machine, name, needs):
    for package in needs:
        if not importlib.util.find_spec(package):
            need_gpu_machine(f"{package} is not installed")
    run_scenario("real_gpu.py", cuda, name)


@pytest.mark.parametrize(
    "settings",
    [
        {"NVIDIA_TF32_OVERRIDE": "1"},
        {
            "CUBLAS_EMULATE_SINGLE_PRECISION": "1",
            "CUBLAS_EMULATE_DOUBLE_PRECISION": "1",
            "CUBLAS_EMULATION_STRATEGY": "eager",
        },
    ],
    ids=["tf32", "emulation"],
)
def test_variables_that_trade_digits_for_speed_are_not_heeded(cuda, settings):
    run_scenario("real_gpu.py", cuda, "every_route_keeps_its_digits", **settings)


@pytest.mark.slow
@pytest.mark.whole_gpu
@pytest.mark.parametrize("name", ["nearly_full", "memory_is_flat", "more_than_2_to_the_31_entries"])
def test_at_the_limits_of_the_gpu(cuda, name):
    if "PYTEST_XDIST_WORKER" in os.environ:
        pytest.fail(
            "this test needs the GPU to itself: deselect it from parallel runs with -m 'not whole_gpu'"
        )
    run_scenario("real_gpu.py", cuda, name)
