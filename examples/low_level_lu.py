"""A workspace query, getrf and getrs, as hand-written ctypes code does them. Needs a GPU."""

import numpy as np

from cusolvepy import cusolver
from cusolvepy.cusolver import DeviceBuffer

a = np.array([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0], [2.0, 1.0, 1.0]])
b = np.array([14.0, 32.0, 7.0])
n = len(a)

handle = cusolver.cusolverDnCreate()
d_a, d_b = DeviceBuffer.from_host(a), DeviceBuffer.from_host(b)  # a is stored by columns
pivots, info = DeviceBuffer.empty(n, np.int32), DeviceBuffer.empty(1, np.int32)

lwork = cusolver.cusolverDnDgetrf_bufferSize(handle, n, n, d_a, n)  # an int, on the host
workspace = DeviceBuffer.empty(lwork, np.float64)
cusolver.cusolverDnDgetrf(handle, n, n, d_a, n, workspace, pivots, info)

zero_pivot = np.empty(1, np.int32)
info.copy_to(zero_pivot)
if zero_pivot[0]:
    raise SystemExit(f"pivot {zero_pivot[0]} is zero")

cusolver.cusolverDnDgetrs(handle, "N", n, 1, d_a, n, pivots, d_b, n, info)
x = np.empty(n)
d_b.copy_to(x)
print("x =", x.round(12))
