#include "backend/cholesky_ops.h"
const cs_cholesky_ops strict_cholesky_ops = {0};
