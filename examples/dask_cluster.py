"""A stack and a parameter sweep, spread over Dask workers that each have one device.

It needs `pip install 'dask[distributed]'`. There is one worker for each GPU, or else two on the CPU.
"""

import logging
import os
from typing import Any

import numpy as np
import scipy.sparse as sp
from distributed import Client, LocalCluster
from numpy.typing import NDArray

import cusolvepy as cs

SIDE = 60


def use_device(device: str) -> None:
    """Makes it the worker's default, for calls and for factors that arrive."""
    os.environ["CUSOLVEPY_DEVICE"] = device


def transport(wind: float) -> Any:
    """Convection and diffusion on a square, in the same pattern for any wind."""
    line = sp.diags_array([-1 - wind, 2 + wind, -1.0], offsets=[-1, 0, 1], shape=(SIDE, SIDE))
    return sp.kronsum(line, line, format="csr")


def factor(wind: float, analysis: cs.sparse.Analysis) -> cs.sparse.QR:
    factors: cs.sparse.QR = analysis.factor(transport(wind))
    return factors


def peak(factors: cs.sparse.QR, source: NDArray[Any]) -> float:
    return float(factors.solve(source).max())


def spread_a_stack(client: Client, pieces: int) -> None:
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((20_000, 16, 16)), rng.standard_normal((20_000, 16, 1))
    parts = client.scatter(np.array_split(a, pieces)), client.scatter(np.array_split(b, pieces))
    x = np.concatenate(client.gather(client.map(cs.solve, *parts)))
    print(f"stack: residual {abs(a @ x - b).max() / abs(x).max():.1e}")

    a[3] = 0
    try:
        client.submit(cs.inv, a[:10]).result()
    except cs.SingularMatrixError as error:
        print("a worker found a singular matrix at", error.indices[0])


def sweep_a_parameter(client: Client) -> None:
    winds, source = np.linspace(0, 2, 8).tolist(), np.ones(SIDE**2)
    analysis = client.scatter(cs.sparse.analyze(transport(0)), broadcast=True)
    factors = client.map(factor, winds, analysis=analysis)  # each stays on the device that made it
    peaks = client.gather(client.map(peak, factors, source=source))
    best = int(np.argmin(peaks))
    x = factors[best].result().solve(source)  # this one comes here, and is factored again as it loads
    residual = abs(transport(winds[best]) @ x - source).max() / abs(x).max()
    print(
        f"sweep: the peak is lowest, {peaks[best]:.2f}, in a wind of {winds[best]}; residual {residual:.1e}"
    )


def main() -> None:
    devices = [found.device for found in cs.devices()] or ["cpu", "cpu"]
    options = {"n_workers": len(devices), "threads_per_worker": 1, "dashboard_address": None}
    options["silence_logs"] = logging.CRITICAL  # the singular matrix below is meant
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        for worker, device in zip(client.nthreads(), devices, strict=True):
            client.run(use_device, device, workers=[worker])
        print("workers on", devices)
        spread_a_stack(client, 4 * len(devices))
        sweep_a_parameter(client)


if __name__ == "__main__":  # workers import this file
    main()
