#include "backend/small_ops.h"
const cs_small_ops cs_cpu_small_ops = {0};
