/* Loops over a range of integers, cut into pieces that do not depend on the number of threads. */
#ifndef CS_BASE_RANGES_H
#define CS_BASE_RANGES_H

#include "base/integer.h"
#include "base/workers.h"

/* Entries that make a piece of about 0.1 ms, twice what it takes to wake a thread. */
#define CS_PIECE_ENTRIES 32768

/* Handles `first` to `last` - 1. `first` is a multiple of the loop's grain. */
typedef cs_status (*cs_range_task)(void *arg, int64_t first, int64_t last, cs_error *err);

/* The items in a piece, where `items` hold `entries` between them. */
static inline int64_t cs_grain(int64_t items, int64_t entries) {
    return cs_max(1, CS_PIECE_ENTRIES / (1 + entries / cs_max(items, 1)));
}

/* Covers 0 to `count` - 1 in pieces of `grain`, on all of `workers` unless there are very few pieces. */
cs_status cs_for_ranges(cs_workers *workers, int64_t count, int64_t grain, cs_range_task task, void *arg,
                        cs_error *err);

/* Replaces each value by the sum of those before it, and returns the sum of all. */
static inline int64_t cs_running_sum(int64_t *values, int64_t count) {
    int64_t sum = 0;
    for (int64_t i = 0; i < count; i++) {
        const int64_t value = values[i];
        values[i] = sum;
        sum += value;
    }
    return sum;
}

#endif
