/* The typed leaves of the fused operation on small systems. */
#ifndef CS_CPU_SMALL_H
#define CS_CPU_SMALL_H

#include "backend/small_ops.h"

/* Above this order LAPACK factors. Its calls take a lock, on which threads with smaller items lose. */
enum { CS_MOST_PLAIN_ORDER = 64 };

/* The room that a leaf works in: a matrix, a vector, the column norms and the pivots. */
static inline int64_t cs_small_room_bytes(cs_dtype dtype, int64_t n) {
    return n * (n + 1) * cs_dtype_size(dtype) + n * (int64_t)(sizeof(double) + sizeof(int32_t));
}

/* Serves one item, and says whether it is in trouble. `gaussian` is the test vector of that name. */
typedef bool cs_small_leaf(const cs_small_args *args, int64_t item, const float *gaussian, void *room);

cs_small_leaf cs_small_float32, cs_small_float64, cs_small_complex64, cs_small_complex128;

#endif
