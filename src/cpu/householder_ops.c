#include "backend/householder_ops.h"
const cs_householder_ops cs_cpu_householder_ops = {0};
