/* The sparse operations in CUDA. */
#include "device/sparse_ops.h"
#include "cuda/common.h"

const cs_sparse_ops cs_cuda_sparse_ops = {0};
