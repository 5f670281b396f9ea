/* cuSOLVER's sparse QR solve, with its input checked. Nothing else in this folder needs it. */
#ifndef CS_SPARSE_CSRLSVQR_H
#define CS_SPARSE_CSRLSVQR_H

#include "device/handle.h"
#include "device/operand.h"

/* On a caller's handles and device memory. */
typedef struct {
    cs_shared_handle *handle, *descriptor;
    cs_vendor_csrlsvqr sizes; /* only its dtype and numbers are read */
    cs_operand values, row_starts, columns, b, x;
    int singularity;
} cs_csrlsvqr_call;

/* On host memory, counted from 0, with one factorization for each column of `b`. Stops at a singularity. */
typedef struct {
    cs_vendor_csrlsvqr matrix; /* its three arrays are on the host; the descriptor, b and x are not read */
    cs_view b, x;
    int singularity;
} cs_csrlsvqr_job;

/* Each is a cs_work. */
cs_status cs_csrlsvqr_on_device(cs_context *context, void *call, cs_error *err);
cs_status cs_csrlsvqr_from_host(cs_context *context, void *job, cs_error *err);

#endif
