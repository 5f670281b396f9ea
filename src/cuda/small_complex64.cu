/* The kernels for small systems in complex64. */
#include "cuda/small_launch.cuh"

template kernels::SmallLaunch kernels::small_launch<kernels::Complex<float>>(const cs_view &, int, int);
