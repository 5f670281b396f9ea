#include "backend/inverse_ops.h"
const cs_inverse_ops cs_cuda_inverse_ops = {0};
