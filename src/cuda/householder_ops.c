#include "backend/householder_ops.h"
const cs_householder_ops cs_cuda_householder_ops = {0};
