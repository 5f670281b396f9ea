/* The layout of resident factors: the matrices, then their norms, then their pivots. */
#include "dense/dense.h"

static int64_t matrix_bytes(cs_dtype dtype, int64_t count, int64_t rows, int64_t cols) {
    const cs_view factors = cs_view_packed(NULL, dtype, count, rows, cols);
    return cs_round_up(cs_view_bytes(&factors), sizeof(double));
}

int64_t cs_lu_bytes(cs_dtype dtype, int64_t count, int64_t rows, int64_t cols) {
    const int64_t extras = cs_size_add(sizeof(double), cs_size_mul(cs_min(rows, cols), sizeof(int32_t)));
    return cs_size_add(matrix_bytes(dtype, count, rows, cols), cs_size_mul(count, extras));
}

cs_lu cs_lu_at(void *block, cs_dtype dtype, int64_t count, int64_t rows, int64_t cols) {
    double *norms = (double *)((char *)block + matrix_bytes(dtype, count, rows, cols));
    return (cs_lu){cs_view_packed(block, dtype, count, rows, cols), (int32_t *)(norms + count), norms};
}

cs_lu cs_lu_items(cs_lu lu, int64_t first, int64_t count) {
    const int64_t steps = cs_min(lu.factors.rows, lu.factors.cols);
    return (cs_lu){cs_view_items(lu.factors, first, count), lu.pivots + first * steps, lu.norms + first};
}
