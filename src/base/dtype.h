/* The element types, as run-time values. */
#ifndef CS_BASE_DTYPE_H
#define CS_BASE_DTYPE_H

#include <stdbool.h>

#include "base/integer.h"

/* The first four are LAPACK's S, D, C and Z, in that order, and index tables of routines. */
typedef enum { CS_FLOAT32, CS_FLOAT64, CS_COMPLEX64, CS_COMPLEX128, CS_INT32, CS_INT64 } cs_dtype;
enum { CS_FLOATING_DTYPES = 4, CS_DTYPES = 6 };

typedef enum { CS_NO_TRANSPOSE, CS_TRANSPOSE, CS_ADJOINT } cs_trans;

CS_INLINE int64_t cs_dtype_size(cs_dtype dtype) {
    return dtype == CS_COMPLEX128 ? 16 : dtype == CS_FLOAT32 || dtype == CS_INT32 ? 4 : 8;
}

CS_INLINE bool cs_dtype_is_floating(cs_dtype dtype) {
    return dtype <= CS_COMPLEX128;
}

CS_INLINE bool cs_dtype_is_complex(cs_dtype dtype) {
    return dtype == CS_COMPLEX64 || dtype == CS_COMPLEX128;
}

CS_INLINE bool cs_dtype_is_single(cs_dtype dtype) {
    return dtype == CS_FLOAT32 || dtype == CS_COMPLEX64;
}

/* The double-precision type of the same field. */
CS_INLINE cs_dtype cs_dtype_widened(cs_dtype dtype) {
    return dtype == CS_FLOAT32 ? CS_FLOAT64 : dtype == CS_COMPLEX64 ? CS_COMPLEX128 : dtype;
}

/* The gap between 1 and the next number, as numpy.finfo gives it. */
CS_INLINE double cs_dtype_eps(cs_dtype dtype) {
    return cs_dtype_is_single(dtype) ? 0x1p-23 : 0x1p-52;
}

static inline const char *cs_dtype_name(cs_dtype dtype) {
    static const char *const names[CS_DTYPES] = {"float32",    "float64", "complex64",
                                                 "complex128", "int32",   "int64"};
    return names[dtype];
}

#endif
