#include "backend/cholesky_ops.h"
const cs_cholesky_ops cs_cpu_cholesky_ops = {0};
