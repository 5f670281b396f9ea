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

    /* Where LAPACK's names differ, these have the complex one, and a real dtype gets syrk or ormqr. The
     * scalars of herk are real. */
    void (*herk)(const char *uplo, const char *trans, const int *n, const int *k, const void *alpha,
                 const void *a, const int *lda, const void *beta, void *c, const int *ldc);
    void (*trmm)(const char *side, const char *uplo, const char *trans, const char *diag, const int *m,
                 const int *n, const void *alpha, const void *a, const int *lda, void *b, const int *ldb);
    void (*trsv)(const char *uplo, const char *trans, const char *diag, const int *n, const void *a,
                 const int *lda, void *x, const int *incx);
    void (*potrf)(const char *uplo, const int *n, void *a, const int *lda, int *info);
    void (*potrs)(const char *uplo, const int *n, const int *nrhs, const void *a, const int *lda, void *b,
                  const int *ldb, int *info);

    /* For an adjoint, those that apply Q take "T" of a real dtype and "C" of a complex one. */
    void (*geqrf)(const int *m, const int *n, void *a, const int *lda, void *tau, void *work,
                  const int *lwork, int *info);
    void (*unmqr)(const char *side, const char *trans, const int *m, const int *n, const int *k,
                  const void *a, const int *lda, const void *tau, void *c, const int *ldc, void *work,
                  const int *lwork, int *info);
    void (*geqrt)(const int *m, const int *n, const int *nb, void *a, const int *lda, void *t, const int *ldt,
                  void *work, int *info);
    void (*gemqrt)(const char *side, const char *trans, const int *m, const int *n, const int *k,
                   const int *nb, const void *v, const int *ldv, const void *t, const int *ldt, void *c,
                   const int *ldc, void *work, int *info);
    void (*tpqrt)(const int *m, const int *n, const int *l, const int *nb, void *a, const int *lda, void *b,
                  const int *ldb, void *t, const int *ldt, void *work, int *info);
    void (*tpmqrt)(const char *side, const char *trans, const int *m, const int *n, const int *k,
                   const int *l, const int *nb, const void *v, const int *ldv, const void *t, const int *ldt,
                   void *a, const int *lda, void *b, const int *ldb, void *work, int *info);
    void (*larft)(const char *direct, const char *storev, const int *n, const int *k, const void *v,
                  const int *ldv, const void *tau, void *t, const int *ldt);
} cs_lapack_routines;

/* Indexed by dtype. SciPy's libraries belong to the process, so this does too. */
extern cs_lapack_routines cs_lapack[CS_FLOATING_DTYPES];

/* Scalars of a dtype, for `alpha` and `beta`. */
const void *cs_lapack_one(cs_dtype dtype);
const void *cs_lapack_minus_one(cs_dtype dtype);

/* Fills the table, once in a process. `find` returns the routine of a name such as "dgetrf", or NULL, which
 * makes this return false. */
bool cs_lapack_bind(void *(*find)(void *arg, const char *name), void *arg);
bool cs_lapack_is_bound(void);

#endif
