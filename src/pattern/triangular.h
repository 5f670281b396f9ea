/* The triangular part of a square matrix: diagonal entries that are alone in their row or in their column, at
 * first or once earlier ones are set aside. Eliminating such a singleton changes no other entry. */
#ifndef CS_PATTERN_TRIANGULAR_H
#define CS_PATTERN_TRIANGULAR_H

#include "pattern/two_way.h"

/* Lists the singletons' columns in `order`, round after round, in linear time. `matched` and `diagonal` are
 * as in adjacency.h. Every diagonal entry counts as present. */
cs_status cs_peel_triangular(const cs_two_way *matrix, const int32_t *matched, const int32_t *diagonal,
                             cs_workers *workers, int32_t *order, int32_t *count, cs_error *err);

#endif
