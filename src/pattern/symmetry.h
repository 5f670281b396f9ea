/* What the choice among Cholesky, LDL and LU needs to know of a square matrix: its symmetry and diagonal. */
#ifndef CS_PATTERN_SYMMETRY_H
#define CS_PATTERN_SYMMETRY_H

#include "base/dtype.h"
#include "pattern/pattern.h"

/* "First" is in the order of the rows, and is -1 where there is none. */
typedef struct {
    int64_t unsymmetric,
        unhermitian;  /* the first entry that differs from its mirror image, or its conjugate */
    int64_t unpaired; /* entries whose mirror image is not stored. Counted in full if either above is -1 */
    int64_t zero, not_positive; /* the first such row of the diagonal, the latter by its real part */
} cs_survey;

/* The rows must be sorted. Two entries differ if they do so by more than `tolerance` times the geometric mean
 * of their rows' largest entries. */
cs_status cs_survey_symmetry(const cs_pattern *pattern, const void *values, cs_dtype dtype, double tolerance,
                             cs_workers *workers, cs_survey *out, cs_error *err);

#endif
