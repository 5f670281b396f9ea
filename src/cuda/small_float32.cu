/* The kernels for small systems in float32. */
#include "cuda/small_launch.cuh"

template kernels::SmallLaunch kernels::small_launch<float>(const cs_view &, int, int);
