/* The kernels for small systems in complex128. */
#include "cuda/small_launch.cuh"

template kernels::SmallLaunch kernels::small_launch<kernels::Complex<double>>(const cs_view &, int, int);
