"""A first look at cusolvepy. It uses the GPU where there is one, and says so where there is not."""

import time

import numpy as np
import scipy.sparse

import cusolvepy as cs

rng = np.random.default_rng(0)
n = 2000
a, b = rng.standard_normal((n, n)), rng.standard_normal(n)

# One system. The first call also starts CUDA, so the second is the one to time.
x = cs.solve(a, b)
start = time.perf_counter()
x = cs.solve(a, b)
print(f"solve, n = {n}: {1000 * (time.perf_counter() - start):.1f} ms, residual {abs(a @ x - b).max():.1e}")

# Factors stay on the device, so each further right-hand side is cheap.
with cs.lu_factor(a) as factors:
    y = factors.solve(b, trans="T")
    print(
        f"lu_factor on {factors.device}: rcond {factors.rcond():.1e}, residual {abs(a.T @ y - b).max():.1e}"
    )

# A stack of small systems. A singular one is an error unless you ask for NaN in its place.
stack, vectors = rng.standard_normal((100_000, 4, 4)), rng.standard_normal((100_000, 4))
stack[7, 3] = stack[7, 0]
solutions = cs.solve(stack, vectors, vector=True, on_singular="nan")
print(f"stack of {len(stack):,}: no solution at {np.flatnonzero(np.isnan(solutions[:, 0]))}")

# A sparse system. spsolve chooses among Cholesky, LDL and LU.
tridiagonal = scipy.sparse.diags_array([-1.2, 2.2, -1.0], offsets=[-1, 0, 1], shape=(n, n))
z = cs.sparse.spsolve(tridiagonal, b)
print(f"spsolve: residual {abs(tridiagonal @ z - b).max():.1e}")
