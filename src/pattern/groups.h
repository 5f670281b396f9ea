/* Columns that are eliminated together: matched pairs, or columns with the same entries.
 *
 * A grouping is first told by leaders. By column, that is the first column of its group, or -1 for a column
 * that is in none. */
#ifndef CS_PATTERN_GROUPS_H
#define CS_PATTERN_GROUPS_H

#include "pattern/pattern.h"

typedef struct {
    int32_t count;
    bool alike;              /* the members of a group have the same neighbours */
    int32_t *group;          /* by column, or -1 */
    int32_t *start, *weight; /* by group: its run in `members`, which ascends */
    int32_t *members;
} cs_groups;

/* Cuts the cycles of the permutation `matched` into pairs that an entry joins, and returns their number. Each
 * column must come in as its own leader. */
int32_t cs_lead_pairs(const cs_pattern *matrix, const int32_t *matched, int32_t *leader);

/* Joins the vertices that are neighbours and have the same others, in a graph as adjacency.h has them. Each
 * comes in as its own leader, or with -1. `joined` counts those that get another. */
cs_status cs_lead_twins(const cs_pattern *graph, cs_workers *workers, int32_t *leader, int32_t *joined,
                        cs_error *err);

/* Free `out` also on failure. */
cs_status cs_groups_create(const int32_t *leader, int32_t columns, bool alike, cs_groups *out, cs_error *err);
/* Accepts a zeroed record. */
void cs_groups_free(cs_groups *groups);

#endif
