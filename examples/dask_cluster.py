"""Stacks and parameter sweeps, dense and sparse, spread over Dask workers that each have one device.

It needs `pip install 'dask[distributed]'`. There is one worker for each GPU, or else two on the CPU.
"""

import logging
import os
from operator import itemgetter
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


def factor(wind: float, analysis: cs.sparse.Analysis) -> cs.sparse.LU:
    factors: cs.sparse.LU = analysis.factor(transport(wind))
    return factors


def peak(factors: cs.sparse.LU, source: NDArray[Any]) -> float:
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


def spread_fits(client: Client, pieces: int) -> None:
    """Many small regressions, by QR and again by the Cholesky factors of their normal equations."""
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((2_000, 40, 6)), rng.standard_normal((2_000, 40, 1))
    fits = client.map(cs.lstsq, *(client.scatter(np.array_split(part, pieces)) for part in (a, b)))
    grams, sides = (client.scatter(np.array_split(a.mT @ part, pieces)) for part in (a, b))
    again = client.map(cs.cho_solve, client.map(cs.cho_factor, grams), sides)
    x = np.concatenate(client.gather(client.map(itemgetter(0), fits)))
    print(f"fits: the two methods differ by {abs(x - np.concatenate(client.gather(again))).max():.1e}")


def precision(decay: float) -> Any:
    """Of a random field whose correlations fall off at this rate."""
    return transport(0) + decay**2 * sp.eye_array(SIDE**2)


def assess(decay: float, analysis: cs.sparse.Analysis, field: NDArray[Any]) -> tuple[float, float]:
    """The log-likelihood of the field, but for a constant, and the mean variance that the model gives it."""
    matrix = precision(decay)
    with analysis.factor(matrix) as factors:
        return (factors.slogdet().logabsdet - field @ matrix @ field) / 2, factors.inv_diagonal().mean()


def choose_a_model(client: Client) -> None:
    decays, field = [0.125, 0.25, 0.5, 1.0, 2.0], np.empty(SIDE**2)
    with cs.sparse.cho_factor(precision(0.5)) as truth:
        field[truth.permutation] = truth.solve_L(np.random.default_rng(0).standard_normal(field.size), "H")
        analysis = client.scatter(truth.analysis, broadcast=True)
    scores = client.gather(client.map(assess, decays, analysis=analysis, field=field))
    (_, variance), decay = max(zip(scores, decays, strict=True))
    print(f"model: the likeliest decay is {decay}, with a variance of {variance:.2f}; {field.var():.2f} seen")


def sweep_a_parameter(client: Client) -> None:
    winds, source = np.linspace(0, 2, 8).tolist(), np.ones(SIDE**2)
    analysis = client.scatter(cs.sparse.analyze(transport(1), method="lu"), broadcast=True)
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
        spread_fits(client, 4 * len(devices))
        sweep_a_parameter(client)
        choose_a_model(client)


if __name__ == "__main__":  # workers import this file
    main()
