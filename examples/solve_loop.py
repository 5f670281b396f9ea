"""Many solves in a loop. There is nothing to clean up and nothing to synchronize, and memory stays flat."""

import numpy as np

import cusolvepy as cs

rng = np.random.default_rng(0)
n = 500
a, b = rng.standard_normal((n, n)), rng.standard_normal(n)

for step in range(1, 201):
    a[np.diag_indices(n)] += 1
    x = cs.solve(a, b)
    if step % 50 == 0:
        memory = cs.memory_info()
        print(f"step {step}: residual {abs(a @ x - b).max():.0e}, {memory.used + memory.cached} bytes held")
