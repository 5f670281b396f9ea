#include "pattern/triangular.h"

#include "base/alloc.h"
#include "base/ranges.h"

enum { ROW, COLUMN };

typedef struct {
    const cs_two_way *matrix;
    const int32_t *matched, *diagonal;
    int32_t (*others)[2]; /* by diagonal entry: those left beside it in its row and in its column */
} peeling;

/* The row or the column of a diagonal entry. `names` takes its indices to diagonal entries, or is NULL. */
typedef struct {
    const int32_t *index, *names;
    int32_t length;
} line;

static inline line line_of(const peeling *self, int32_t pivot, int way) {
    const cs_pattern *pattern = way == ROW ? &self->matrix->by_row : &self->matrix->by_column;
    const int32_t row = way == ROW && self->matched ? self->matched[pivot] : pivot;
    return (line){pattern->index + pattern->start[row], way == ROW ? NULL : self->diagonal,
                  cs_pattern_length(pattern, row)};
}

static inline int32_t entry_of(line own, int32_t k) {
    return own.names ? own.names[own.index[k]] : own.index[k];
}

static cs_status count_others(void *arg, int64_t first, int64_t last, cs_error *err) {
    const peeling *self = arg;
    for (int32_t pivot = (int32_t)first; pivot < last; pivot++) {
        const line row = line_of(self, pivot, ROW);
        int32_t stored = 0;
        for (int32_t k = 0; k < row.length; k++)
            stored += row.index[k] == pivot;
        self->others[pivot][ROW] = row.length - stored;
        self->others[pivot][COLUMN] = line_of(self, pivot, COLUMN).length - stored;
    }
    return CS_OK;
}

cs_status cs_peel_triangular(const cs_two_way *matrix, const int32_t *matched, const int32_t *diagonal,
                             cs_workers *workers, int32_t *order, int32_t *count, cs_error *err) {
    const int32_t n = matrix->by_row.rows;
    peeling self = {matrix, matched, diagonal, NULL};
    int32_t found = 0;
    cs_status status;
    CS_CHECK(CS_NEW(self.others, n, err));
    CS_TRY(cs_for_ranges(workers, n, cs_grain(n, cs_pattern_entries(&matrix->by_row)), count_others, &self,
                         err));
    for (int32_t pivot = 0; pivot < n; pivot++)
        if (!self.others[pivot][ROW] || !self.others[pivot][COLUMN])
            order[found++] = pivot;
    /* A singleton's counts stay as they were when it was found, with a zero among them. */
    for (int32_t next = 0; next < found; next++) {
        if (next % 1024 == 0)
            CS_TRY(cs_workers_poll(workers, err));
        for (int way = ROW; way <= COLUMN; way++) {
            const line own = line_of(&self, order[next], way);
            for (int32_t k = 0; k < own.length; k++) {
                int32_t *left = self.others[entry_of(own, k)];
                if (left[ROW] && left[COLUMN] && --left[1 - way] == 0)
                    order[found++] = entry_of(own, k);
            }
        }
    }
    *count = found;
done:
    cs_free(self.others);
    return status;
}
