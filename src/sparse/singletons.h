/* Column singletons. The only row of such a column is a row of R as it stands, and causes no fill however
 * long it is. Setting it aside can make singletons of further columns. */
#ifndef CS_SPARSE_SINGLETONS_H
#define CS_SPARSE_SINGLETONS_H

#include "sparse/analysis.h"

/* Each round is a level of the solves, so a long triangular chain is better left to the fronts. */
enum { CS_MOST_ROUNDS = 32 };

/* The rows of one round have no entries in the singletons of that round or earlier, other than their own. */
typedef struct {
    int32_t rounds;
    int32_t start[CS_MOST_ROUNDS + 1]; /* by round: its first step */
} cs_singletons;

/* cs_elimination_create, for an order that is not binding. Where that saves much, the first steps are
 * singletons: roots whose counts are the lengths of their rows. */
cs_status cs_eliminate_singletons_first(const cs_two_way *pattern, cs_order_method method,
                                        const int32_t *given, cs_workers *workers, cs_singletons *singletons,
                                        cs_elimination *out, cs_error *err);

#endif
