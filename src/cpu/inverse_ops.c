#include "backend/inverse_ops.h"
const cs_inverse_ops cs_cpu_inverse_ops = {0};
