/* The BLAS and LAPACK routines that SciPy lends us, by routine and dtype.
 *
 * They have Fortran's conventions with 32-bit integers and no hidden string lengths. Elements are untyped
 * here, so one signature serves the four dtypes. */
#ifndef CS_CPU_LAPACK_H
#define CS_CPU_LAPACK_H

#include "base/dtype.h"

typedef struct {
    void (*gemm)(const char *transa, const char *transb, const int *m, const int *n, const int *k,
                 const void *alpha, const void *a, const int *lda, const void *b, const int *ldb,
                 const void *beta, void *c, const int *ldc);
    void (*trsm)(const char *side, const char *uplo, const char *trans, const char *diag, const int *m,
                 const int *n, const void *alpha, const void *a, const int *lda, void *b, const int *ldb);
    void (*getrf)(const int *m, const int *n, void *a, const int *lda, int *pivots, int *info);
    void (*getrs)(const char *trans, const int *n, const int *nrhs, const void *a, const int *lda,
                  const int *pivots, void *b, const int *ldb, int *info);
} cs_lapack_routines;

/* Indexed by dtype. SciPy's libraries belong to the process, so this does too. */
extern cs_lapack_routines cs_lapack[CS_FLOATING_DTYPES];

/* Fills the table, once in a process. `find` returns the routine of a name such as "dgetrf", or NULL, which
 * makes this return false. */
bool cs_lapack_bind(void *(*find)(void *arg, const char *name), void *arg);
bool cs_lapack_is_bound(void);

#endif
