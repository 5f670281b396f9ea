/* Checking a caller's device addresses before a vendor routine sees them. Every error names the argument. */
#ifndef CS_DEVICE_OPERAND_H
#define CS_DEVICE_OPERAND_H

#include "device/context.h"

enum { CS_UNKNOWN = -1 };

typedef struct {
    const char *name;
    void *address;
    int64_t bytes;    /* that the caller's object spans, or CS_UNKNOWN for a bare address */
    int dtype;        /* a cs_dtype, or CS_UNKNOWN */
    uintptr_t stream; /* that may still be writing it, or 0 */
    int64_t used;     /* set by the check: the bytes that the routine will touch */
} cs_operand;

/* The operand must be `elements` of `dtype`, aligned, on the context's device. Waits for its stream. */
cs_status cs_check_operand(cs_context *context, cs_operand *operand, cs_dtype dtype, int64_t elements,
                           cs_error *err);
/* The same, for a column-major matrix. `leading` names the argument that gave `ld`. */
cs_status cs_check_matrix(cs_context *context, cs_operand *operand, cs_dtype dtype, int rows, int cols,
                          const char *leading, int ld, cs_error *err);
/* For another library's array, whose bytes may span several mappings. `*ordinal` is the device that holds the
 * first. If that is the context's, all must be there, and the operand's stream is waited for. */
cs_status cs_check_span(cs_context *context, const cs_operand *operand, int *ordinal, cs_error *err);
/* A view that is marked `on_device` must lie whole on the context's. No stream is waited for. */
cs_status cs_check_view(cs_context *context, const char *name, const cs_view *view, cs_error *err);
/* No two of these checked operands may share memory. */
cs_status cs_check_disjoint(const cs_operand *const *operands, int count, cs_error *err);
/* A checked matrix must hold no NaN or infinity. */
cs_status cs_check_finite(cs_context *context, const cs_operand *operand, cs_dtype dtype, int rows, int cols,
                          int ld, cs_error *err);
/* A host copy of a checked operand of integers, which the caller frees. */
cs_status cs_fetch_integers(cs_context *context, const cs_operand *operand, int32_t **out, cs_error *err);

cs_status cs_check_size(const char *name, int size, cs_error *err);
/* Rejects what cannot be a stream. The driver offers no safe way to tell that a readable address is one. */
cs_status cs_check_stream(const char *name, uintptr_t stream, cs_error *err);

#endif
