/* Finding column singletons: columns with one entry, at first or once the rows of earlier ones are set aside.
 * They permute the matrix to [T B; 0 C] with an upper triangular T. */
#ifndef CS_PATTERN_PEELING_H
#define CS_PATTERN_PEELING_H

#include "base/dtype.h"
#include "pattern/pattern.h"

/* The solves take the rounds in turn, so a long triangular chain is better left to the fronts. */
enum { CS_MOST_ROUNDS = 32 };

/* The rows of one round have no entries in the singletons of that round or earlier, other than their own. */
typedef struct {
    int32_t rounds;
    int32_t start[CS_MOST_ROUNDS + 1]; /* by round: its first singleton */
} cs_singletons;

typedef struct {
    cs_singletons singletons;
    int32_t *row, *column; /* by singleton */
    int32_t *singleton;    /* by row: its own, or -1 in C */
    int32_t *degree;       /* by column: its entries in C */
    /* With values: a bound on the 2-norm of T⁻¹[I B], over the columns that C uses, for rows of unit norm. */
    double growth;
} cs_peeling;

/* Finite values, by entry. A pivot is refused if it could magnify a right-hand side beyond `most_growth`. */
typedef struct {
    cs_dtype dtype;
    const void *data;
    double most_growth;
} cs_peeling_values;

/* Without `values`, a row takes its first singleton. With them it takes the one that grows least, and a round
 * is left over, so that [T B; 0 I] is all singletons. Free `out` also on failure. */
cs_status cs_peeling_create(const cs_pattern *pattern, const cs_peeling_values *values, cs_peeling *out,
                            cs_error *err);
/* Accepts a zeroed one. */
void cs_peeling_free(cs_peeling *peeling);

static inline int32_t cs_peeling_count(const cs_peeling *peeling) {
    return peeling->singletons.start[peeling->singletons.rounds];
}

#endif
