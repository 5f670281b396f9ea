/* Times one solve by SuiteSparseQR, which is a benchmark peer only. sparse_peers.py compiles this. */
#include <string.h>

/* The linters read this file where SuiteSparse is not installed. */
#if __has_include(<suitesparse/SuiteSparseQR_C.h>)
#include <suitesparse/SuiteSparseQR_C.h>

/* A is CSC. Fills x, and `seconds` with the analysis, factor and solve phases. Returns 0 on success. */
int solve(int ordering, int is_complex, int64_t rows, int64_t cols, int64_t *start, int64_t *index,
          void *values, void *b, void *x, double *seconds) {
    const int kind = is_complex ? CHOLMOD_COMPLEX : CHOLMOD_REAL;
    cholmod_sparse matrix = {.nrow = rows,
                             .ncol = cols,
                             .nzmax = start[cols],
                             .p = start,
                             .i = index,
                             .x = values,
                             .itype = CHOLMOD_LONG,
                             .xtype = kind,
                             .dtype = CHOLMOD_DOUBLE,
                             .sorted = 1,
                             .packed = 1};
    cholmod_dense side = {
        .nrow = rows, .ncol = 1, .nzmax = rows, .d = rows, .x = b, .xtype = kind, .dtype = CHOLMOD_DOUBLE};
    cholmod_common common;
    cholmod_l_start(&common);
    /* A wide matrix gets a basic solution, from the QR of A itself. */
    cholmod_dense *solution = SuiteSparseQR_C_backslash(ordering, SPQR_DEFAULT_TOL, &matrix, &side, &common);
    const int failed = solution == NULL;
    if (solution)
        memcpy(x, solution->x, cols * sizeof(double) * (is_complex ? 2 : 1));
    seconds[0] = common.SPQR_analyze_time;
    seconds[1] = common.SPQR_factorize_time;
    seconds[2] = common.SPQR_solve_time;
    cholmod_l_free_dense(&solution, &common);
    cholmod_l_finish(&common);
    return failed;
}
#endif
