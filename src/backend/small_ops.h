#include "backend/dense_ops.h"
typedef struct cs_small_ops {
    int unused;
} cs_small_ops;
