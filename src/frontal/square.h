/* The analysis for Cholesky, LDL and LU: the fronts of the graph of B + Bᵀ, where B is the matrix with its
 * rows permuted. Entry (i, j) belongs to the front that has position min(row_position[i], position[j]). */
#ifndef CS_FRONTAL_SQUARE_H
#define CS_FRONTAL_SQUARE_H

#include "frontal/analysis.h"

typedef struct {
    cs_order_method method;
    const int32_t *given;   /* read for CS_ORDER_GIVEN only */
    const int32_t *matched; /* optional, by column: a row. CS_BAD_VALUE unless it is a permutation */
    /* If so, rows keep the order of the columns, and the matching is cut into pairs. A pair has consecutive
     * positions, from an even one of its front. If not, the matched rows go on the diagonal, and the
     * singletons of pattern/triangular.h come first under any method. */
    bool symmetric;
} cs_square_choices;

/* Copies the pattern, which must be valid and square, with sorted rows. */
cs_status cs_square_analysis_create(const cs_pattern *pattern, cs_square_choices choices, cs_workers *workers,
                                    cs_analysis **out, cs_error *err);

#endif
