/* Hopcroft and Karp's matching (SICOMP 2(4), 1973). Each phase ranks the rows by their distance from the
 * unmatched ones, and then augments along disjoint paths that climb those ranks. */
#include "pattern/matching.h"

#include <math.h>

#include "base/alloc.h"

enum { UNREACHED = INT32_MAX };

typedef struct {
    const cs_pattern *pattern;
    const double *logs;
    int32_t *row_of_column;
    /* By row. */
    int32_t *column, *distance;
    int32_t *rows; /* the queue of one search, and then the path of the other */
    int64_t *next; /* the entry that it tries next in this phase */
} matcher;

/* Whether any unmatched column can be reached. */
static bool rank_rows(const matcher *self) {
    const cs_pattern *pattern = self->pattern;
    int32_t count = 0;
    bool open = false;
    for (int32_t row = 0; row < pattern->rows; row++) {
        self->next[row] = pattern->start[row];
        self->distance[row] = self->column[row] < 0 ? 0 : UNREACHED;
        if (self->column[row] < 0)
            self->rows[count++] = row;
    }
    for (int32_t at = 0; at < count; at++) {
        const int32_t row = self->rows[at];
        for (int64_t entry = pattern->start[row]; entry < pattern->start[row + 1]; entry++) {
            if (isinf(self->logs[entry]))
                continue;
            const int32_t holder = self->row_of_column[pattern->index[entry]];
            open |= holder < 0;
            if (holder >= 0 && self->distance[holder] == UNREACHED) {
                self->distance[holder] = self->distance[row] + 1;
                self->rows[count++] = holder;
            }
        }
    }
    return open;
}

/* Depth first. No entry is tried twice in a phase, and no row joins two paths. */
static void augment(const matcher *self, int32_t root) {
    const cs_pattern *pattern = self->pattern;
    int32_t *path = self->rows;
    path[0] = root;
    for (int32_t depth = 0; depth >= 0;) {
        const int32_t row = path[depth];
        if (self->next[row] == pattern->start[row + 1]) {
            depth--;
            continue;
        }
        const int64_t entry = self->next[row]++;
        const int32_t holder = self->row_of_column[pattern->index[entry]];
        if (isinf(self->logs[entry]) || (holder >= 0 && self->distance[holder] != depth + 1))
            continue;
        if (holder >= 0) {
            path[++depth] = holder;
            continue;
        }
        for (; depth >= 0; depth--) {
            const int32_t taker = path[depth];
            self->column[taker] = pattern->index[self->next[taker] - 1];
            self->row_of_column[self->column[taker]] = taker;
            self->distance[taker] = UNREACHED;
        }
    }
}

cs_status cs_match_rest(const cs_pattern *pattern, const double *logs, cs_workers *workers,
                        int32_t *row_of_column, cs_error *err) {
    matcher self = {pattern, logs, .row_of_column = row_of_column};
    cs_status status;
    CS_TRY(CS_NEW(self.column, pattern->rows, err));
    CS_TRY(CS_NEW(self.distance, pattern->rows, err));
    CS_TRY(CS_NEW(self.rows, pattern->rows, err));
    CS_TRY(CS_NEW(self.next, pattern->rows, err));
    for (int32_t row = 0; row < pattern->rows; row++)
        self.column[row] = -1;
    for (int32_t col = 0; col < pattern->cols; col++)
        if (row_of_column[col] >= 0)
            self.column[row_of_column[col]] = col;
    while (rank_rows(&self)) {
        for (int32_t row = 0; row < pattern->rows; row++)
            if (self.column[row] < 0)
                augment(&self, row);
        CS_TRY(cs_workers_poll(workers, err));
    }
done:
    cs_free(self.column);
    cs_free(self.distance);
    cs_free(self.rows);
    cs_free(self.next);
    return status;
}

cs_status cs_match(const cs_pattern *pattern, const double *logs, cs_workers *workers, int32_t *row_of_column,
                   cs_error *err) {
    for (int32_t col = 0; col < pattern->cols; col++)
        row_of_column[col] = -1;
    return cs_match_rest(pattern, logs, workers, row_of_column, err);
}
