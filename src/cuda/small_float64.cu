/* The kernels for small systems in float64. */
#include "cuda/small_launch.cuh"

template kernels::SmallLaunch kernels::small_launch<double>(const cs_view &, int, int);
