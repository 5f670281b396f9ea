"""csrlsvqr on a 4 × 4 diagonal matrix, with no NumPy. Needs a GPU."""

from array import array

from cusolvepy import cusolver
from cusolvepy.cusolver import DeviceBuffer

values = DeviceBuffer.from_host(array("d", [1, 2, 4, 8]))
rowptr = DeviceBuffer.from_host(array("i", [0, 1, 2, 3, 4]))
colind = DeviceBuffer.from_host(array("i", [0, 1, 2, 3]))
b, d_x = DeviceBuffer.from_host(array("d", [1, 1, 1, 1])), DeviceBuffer.empty(4, "d")

with cusolver.cusolverSpCreate() as handle, cusolver.cusparseCreateMatDescr() as descr:
    singularity = cusolver.cusolverSpDcsrlsvqr(handle, 4, 4, descr, values, rowptr, colind, b, 1e-10, 0, d_x)

x = array("d", [0] * 4)
d_x.copy_to(x)
print("singularity =", singularity, "x =", [round(entry, 12) for entry in x])
