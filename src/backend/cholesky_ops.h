#include "backend/dense_ops.h"
typedef struct cs_cholesky_ops {
    int unused;
} cs_cholesky_ops;
