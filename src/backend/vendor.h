/* The vendor's own routines, one to one, behind the low-level layer and csrlsvqr.
 *
 * Nothing here checks its arguments: the callers in _core do. A thread calls these between the backend's
 * `enter` and `leave`, a handle serves one call at a time, and each routine returns when its work is done. */
#ifndef CS_BACKEND_VENDOR_H
#define CS_BACKEND_VENDOR_H

#include "base/dtype.h"
#include "base/status.h"

typedef struct cs_handle cs_handle;
struct cs_queue;
struct cs_event;

typedef enum { CS_SOLVER_DN, CS_SOLVER_SP, CS_CUSPARSE, CS_MATRIX_DESCRIPTOR } cs_handle_kind;
enum { CS_HANDLE_KINDS = 4 };

typedef struct {
    bool on_device; /* kernels on the current device may use it */
    int ordinal;    /* of the device that holds it, or -1 for host memory and stray addresses */
    int64_t bytes;  /* from the address to the end of its allocation */
} cs_location;

/* For a complex dtype, CS_ORMQR is unmqr. */
typedef enum { CS_GETRF, CS_GETRS, CS_POTRF, CS_POTRS, CS_GEQRF, CS_ORMQR } cs_vendor_routine;

/* The arguments of any of those, of which each reads its own. `k` is also nrhs, and `b` the C of ormqr. */
typedef struct {
    cs_vendor_routine routine;
    cs_dtype dtype;
    cs_trans trans;
    bool upper, right;
    int m, n, k, lda, ldb, lwork;
    void *a, *b, *tau, *workspace;
    int *pivots, *info;
} cs_vendor_dense;

typedef struct {
    cs_dtype dtype;
    int m, nnz, reorder;
    double tol;
    cs_handle *descriptor;
    void *values, *b, *x;
    int *row_starts, *columns;
} cs_vendor_csrlsvqr;

typedef struct cs_vendor {
    cs_status (*create)(cs_handle_kind kind, cs_handle **out, cs_error *err);
    void (*destroy)(cs_handle *handle);
    cs_status (*set_stream)(cs_handle *dense, uintptr_t stream, cs_error *err);
    cs_status (*set_index_base)(cs_handle *descriptor, int base, cs_error *err);

    /* Waits for the work now in someone else's stream; 0 is the default stream. Where the caller has a
     * context of its own, as PyCUDA's users do, it first waits for all work in that. */
    cs_status (*await_stream)(uintptr_t stream, cs_error *err);
    /* The same, but it is `queue` that waits, by way of `link`, and only if the stream is `busy`. */
    cs_status (*follow_stream)(struct cs_queue *queue, uintptr_t stream, struct cs_event *link, bool *busy,
                               cs_error *err);
    cs_status (*locate)(const void *address, cs_location *where, cs_error *err);

    /* The workspace, in elements, of a routine that takes one. It reads no memory. */
    cs_status (*buffer_size)(cs_handle *dense, const cs_vendor_dense *args, int *elements, cs_error *err);
    cs_status (*dense)(cs_handle *dense, const cs_vendor_dense *args, cs_error *err);
    cs_status (*csrlsvqr)(cs_handle *sparse, const cs_vendor_csrlsvqr *args, int *singularity, cs_error *err);
} cs_vendor;

#endif
