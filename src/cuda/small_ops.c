#include "backend/small_ops.h"
const cs_small_ops cs_cuda_small_ops = {0};
