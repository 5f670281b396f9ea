/* Where a sparse matrix has entries, compressed by rows. The pattern by columns is that of the transpose. */
#ifndef CS_PATTERN_PATTERN_H
#define CS_PATTERN_PATTERN_H

#include <stdint.h>

#include "base/workers.h"

/* The most rows, and the most columns, of a pattern. */
#define CS_PATTERN_MAX_SIDE (INT32_MAX - 1)

/* Row i has entries in columns index[start[i]] to index[start[i + 1] - 1], in any order and each at most
 * once. start[0] is 0. A pattern may borrow its arrays; only one that a function here made is freed. */
typedef struct {
    int32_t rows, cols;
    int64_t *start;
    int32_t *index;
} cs_pattern;

static inline int64_t cs_pattern_entries(const cs_pattern *pattern) {
    return pattern->start[pattern->rows];
}

static inline int32_t cs_pattern_length(const cs_pattern *pattern, int32_t row) {
    return (int32_t)(pattern->start[row + 1] - pattern->start[row]);
}

/* Allocates both arrays and fills neither. On failure `out` holds nothing. */
cs_status cs_pattern_create(cs_pattern *out, int32_t rows, int32_t cols, int64_t entries, cs_error *err);

/* Accepts a zeroed pattern, and leaves one. */
void cs_pattern_free(cs_pattern *pattern);

/* The rows of `out` are sorted. `source` may be NULL; otherwise entry k of `out` is entry source[k] of
 * `pattern`. On failure `out` holds nothing. */
cs_status cs_pattern_transpose(const cs_pattern *pattern, cs_pattern *out, int64_t *source,
                               cs_workers *workers, cs_error *err);

#endif
