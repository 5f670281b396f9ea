/* Matching rows to columns, each to at most one, along the entries of a matrix.
 *
 * `logs` has the binary logarithm of each entry's magnitude. An entry at minus infinity is a zero, and does
 * not count. Results are by row or by column, with -1 for what is not matched. */
#ifndef CS_PATTERN_MATCHING_H
#define CS_PATTERN_MATCHING_H

#include "pattern/pattern.h"

/* A largest matching, whose size is the structural rank, in O(entries · √rows) time. */
cs_status cs_match(const cs_pattern *pattern, const double *logs, cs_workers *workers, int32_t *row_of_column,
                   cs_error *err);

/* Makes a largest matching of the one that comes in. */
cs_status cs_match_rest(const cs_pattern *pattern, const double *logs, cs_workers *workers,
                        int32_t *row_of_column, cs_error *err);

/* For a square matrix: the matching with the largest product. The two arrays bring in any logarithms of
 * scales, and take out ones nearby under which the matched entries are 1 and none is larger.
 *
 * It gives up, with some rows unmatched, on a matrix that is structurally singular and once it has spent a
 * fixed multiple of the entries. No entry is above 1 even then. */
cs_status cs_match_heaviest(const cs_pattern *pattern, const double *logs, cs_workers *workers,
                            double *row_logs, double *column_logs, int32_t *row_of_column, cs_error *err);

#endif
