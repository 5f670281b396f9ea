/* Both ways to walk a matrix whose values are stored by rows. */
#ifndef CS_PATTERN_TWO_WAY_H
#define CS_PATTERN_TWO_WAY_H

#include "pattern/pattern.h"

typedef struct {
    cs_pattern by_row, by_column;
    int64_t *source; /* by entry of `by_column`: its entry of `by_row` */
    int32_t longest_row, longest_column;
} cs_two_way;

/* Makes the rest from `by_row`. */
cs_status cs_two_way_finish(cs_two_way *pattern, cs_workers *workers, cs_error *err);
/* Makes all from a copy of `pattern`. Free `out` also on failure. */
cs_status cs_two_way_copy(const cs_pattern *pattern, cs_two_way *out, cs_workers *workers, cs_error *err);
void cs_two_way_free(cs_two_way *pattern);

#endif
