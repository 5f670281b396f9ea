/* Sorting the entries of one row, which are usually few. */
#ifndef CS_BASE_SORT_H
#define CS_BASE_SORT_H

#include <string.h>

#include "base/integer.h"

/* Up to this length, insertion is faster than merging. */
#define CS_SORT_RUN 16

static inline void cs_sort_run(int64_t *keys, int64_t count) {
    for (int64_t i = 1; i < count; i++) {
        const int64_t key = keys[i];
        int64_t j = i;
        for (; j > 0 && keys[j - 1] > key; j--)
            keys[j] = keys[j - 1];
        keys[j] = key;
    }
}

/* Into ascending order. `spare` has room for as many keys. */
static inline void cs_sort(int64_t *keys, int64_t *spare, int64_t count) {
    for (int64_t first = 0; first < count; first += CS_SORT_RUN)
        cs_sort_run(keys + first, cs_min(CS_SORT_RUN, count - first));
    for (int64_t run = CS_SORT_RUN; run < count; run *= 2)
        for (int64_t first = 0; first + run < count; first += 2 * run) {
            int64_t *to = keys + first;
            const int64_t *left = spare, *right = to + run, *end = keys + cs_min(first + 2 * run, count);
            if (right[-1] <= right[0])
                continue;
            memcpy(spare, to, (size_t)run * sizeof *keys);
            while (left < spare + run)
                *to++ = right < end && *right < *left ? *right++ : *left++;
        }
}

#endif
