/* Which rows or columns are too long for an ordering to treat like the others. A list of length L costs it
 * about L² operations. */
#ifndef CS_ORDERING_DENSITY_H
#define CS_ORDERING_DENSITY_H

#include <math.h>

#include "base/integer.h"

/* A list is dense when it holds more than this many of `side` possible entries: the bound of Davis, Gilbert,
 * Larimore and Ng. */
static inline int64_t cs_dense_length(int64_t side) {
    return cs_max(16, (int64_t)(10 * sqrt((double)side)));
}

/* No column counts as dense unless it is also ten times as long as the average. */
static inline int64_t cs_unusual_length(int64_t entries, int64_t columns) {
    return 10 * entries / cs_max(columns, 1);
}

/* The operations that long lists may cost: in proportion to the matrix, but about 0.1 s in any case. The
 * ratio admits the rows of 81 entries that three-dimensional elasticity has. */
static inline int64_t cs_dense_allowance(int64_t entries) {
    return cs_max(cs_size_mul(entries, 128), 30000000);
}

/* Starts zeroed. */
typedef struct {
    int64_t entries;
    int64_t squares[32]; /* by the number of bits in the length */
} cs_census;

static inline void cs_census_add(cs_census *census, int32_t length) {
    int64_t *squares = &census->squares[31 - __builtin_clz(2 * (unsigned)length + 1)];
    *squares = cs_size_add(*squares, (int64_t)length * length);
    census->entries += length;
}

/* The greatest length that is not dense and that keeps all the lists up to it within the allowance. */
static inline int64_t cs_census_limit(const cs_census *census, int64_t side) {
    int64_t left = cs_dense_allowance(census->entries);
    int bits = 0;
    for (; bits < 32 && census->squares[bits] <= left; bits++)
        left -= census->squares[bits];
    return cs_min(((int64_t)1 << bits) / 2 - 1, cs_dense_length(side));
}

#endif
