/* Binding SciPy's BLAS and LAPACK. */
#include "cpu/lapack.h"

#include <stdatomic.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include "base/process.h"

cs_lapack_routines cs_lapack[CS_FLOATING_DTYPES];
static atomic_bool bound;

static const struct {
    const char *name;
    size_t offset;
    const char *real_name; /* where that differs */
} routines[] = {
    {"gemm", offsetof(cs_lapack_routines, gemm), NULL},
    {"trsm", offsetof(cs_lapack_routines, trsm), NULL},
    {"getrf", offsetof(cs_lapack_routines, getrf), NULL},
    {"getrs", offsetof(cs_lapack_routines, getrs), NULL},
    {"herk", offsetof(cs_lapack_routines, herk), "syrk"},
    {"trmm", offsetof(cs_lapack_routines, trmm), NULL},
    {"trsv", offsetof(cs_lapack_routines, trsv), NULL},
    {"potrf", offsetof(cs_lapack_routines, potrf), NULL},
    {"potrs", offsetof(cs_lapack_routines, potrs), NULL},
    {"geqrf", offsetof(cs_lapack_routines, geqrf), NULL},
    {"unmqr", offsetof(cs_lapack_routines, unmqr), "ormqr"},
    {"geqrt", offsetof(cs_lapack_routines, geqrt), NULL},
    {"gemqrt", offsetof(cs_lapack_routines, gemqrt), NULL},
    {"tpqrt", offsetof(cs_lapack_routines, tpqrt), NULL},
    {"tpmqrt", offsetof(cs_lapack_routines, tpmqrt), NULL},
    {"larft", offsetof(cs_lapack_routines, larft), NULL},
};

bool cs_lapack_bind(void *(*find)(void *arg, const char *name), void *arg) {
    cs_lapack_routines found[CS_FLOATING_DTYPES];
    for (int dtype = 0; dtype < CS_FLOATING_DTYPES; dtype++) {
        for (size_t i = 0; i < sizeof routines / sizeof *routines; i++) {
            char name[16];
            const bool renamed = routines[i].real_name && !cs_dtype_is_complex((cs_dtype)dtype);
            snprintf(name, sizeof name, "%c%s", "sdcz"[dtype],
                     renamed ? routines[i].real_name : routines[i].name);
            void *routine = find(arg, name);
            if (!routine)
                return false;
            memcpy((char *)&found[dtype] + routines[i].offset, &routine, sizeof routine);
        }
    }
    cs_lock();
    if (!atomic_load(&bound))
        memcpy(cs_lapack, found, sizeof found);
    atomic_store(&bound, true);
    cs_unlock();
    return true;
}

bool cs_lapack_is_bound(void) {
    return atomic_load(&bound);
}

static const float narrow_units[2][2] = {{1, 0}, {-1, 0}};
static const double wide_units[2][2] = {{1, 0}, {-1, 0}};

const void *cs_lapack_one(cs_dtype dtype) {
    return cs_dtype_is_single(dtype) ? (const void *)narrow_units[0] : wide_units[0];
}

const void *cs_lapack_minus_one(cs_dtype dtype) {
    return cs_dtype_is_single(dtype) ? (const void *)narrow_units[1] : wide_units[1];
}
