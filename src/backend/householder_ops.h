#include "backend/dense_ops.h"
typedef struct cs_householder_ops {
    int unused;
} cs_householder_ops;
