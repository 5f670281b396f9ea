#include "backend/dense_ops.h"
typedef struct cs_inverse_ops {
    int unused;
} cs_inverse_ops;
