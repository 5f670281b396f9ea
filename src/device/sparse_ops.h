/* The backend's operations for sparse QR. */
#ifndef CS_DEVICE_SPARSE_OPS_H
#define CS_DEVICE_SPARSE_OPS_H

#include "device/backend.h"

typedef struct cs_sparse_ops {
    int count;
} cs_sparse_ops;

#endif
