/* The matching with the largest product, by shortest augmenting paths (Duff and Koster, SIMAX 22(4), 2001).
 *
 * An entry's slack is how far below 1 it lies under the present scales, as a logarithm. No slack is negative,
 * and matched entries have none. Each search finds the path of least slack from one row to a free column, and
 * moves the scales of what it has passed just enough to take that slack up. */
#include <math.h>

#include "base/alloc.h"
#include "base/integer.h"
#include "pattern/matching.h"

/* Searches may visit this many entries for each one of the matrix, and a few million regardless. */
enum { VISITS_PER_ENTRY = 200, FREE_VISITS = 1 << 24, VISITS_PER_POLL = 1 << 20 };
enum { UNSEEN = -1, SETTLED = -2 };
/* Less slack than this is rounding. */
#define NO_SLACK 1e-11

typedef struct {
    const cs_pattern *pattern;
    const double *logs;
    double *row_logs, *column_logs;
    int32_t *row_of_column, *column_of_row;
    int64_t visits;

    /* By column, for one search. */
    double length;    /* of the path that it found */
    double *distance; /* infinite until it is seen */
    int32_t *from;    /* the row that reached it */
    int32_t *place;   /* in the heap, or one of the two marks above */
    int32_t *heap, heap_count;
    int32_t *seen, seen_count;
    int32_t *ties; /* a queue of the columns that are as near as the nearest, and so need no heap */
} matcher;

/* Unlike fmin, it is one instruction. */
static inline double lesser(double a, double b) {
    return b < a ? b : a;
}

static double slack(const matcher *self, int32_t row, int64_t entry) {
    return -(self->logs[entry] + self->row_logs[row] + self->column_logs[self->pattern->index[entry]]);
}

static void put(const matcher *self, int32_t at, int32_t col) {
    self->heap[at] = col;
    self->place[col] = at;
}

static void lower(matcher *self, int32_t col, double distance) {
    if (self->place[col] == UNSEEN) {
        self->seen[self->seen_count++] = col;
        self->place[col] = self->heap_count++;
    }
    self->distance[col] = distance;
    int32_t at = self->place[col];
    for (; at > 0 && self->distance[self->heap[(at - 1) / 2]] > distance; at = (at - 1) / 2)
        put(self, at, self->heap[(at - 1) / 2]);
    put(self, at, col);
}

static int32_t take_nearest(matcher *self) {
    const int32_t nearest = self->heap[0], last = self->heap[--self->heap_count];
    int64_t at = 0;
    for (int64_t child = 1; child < self->heap_count; at = child, child = 2 * child + 1) {
        child += child + 1 < self->heap_count &&
                 self->distance[self->heap[child + 1]] < self->distance[self->heap[child]];
        if (self->distance[self->heap[child]] >= self->distance[last])
            break;
        put(self, (int32_t)at, self->heap[child]);
    }
    put(self, (int32_t)at, last);
    self->place[nearest] = SETTLED;
    return nearest;
}

/* The nearest free column, or -1. */
static int32_t search(matcher *self, int32_t row) {
    const cs_pattern *pattern = self->pattern;
    int32_t end = -1, first_tie = 0, tie_count = 0;
    for (double reached = 0, best = INFINITY;;) {
        self->visits += cs_pattern_length(pattern, row);
        for (int64_t entry = pattern->start[row], last = pattern->start[row + 1]; entry < last; entry++) {
            const int32_t col = pattern->index[entry];
            const double more = slack(self, row, entry), distance = reached + (more > NO_SLACK ? more : 0);
            if (distance >= lesser(best, self->distance[col]))
                continue;
            self->from[col] = row;
            if (self->row_of_column[col] < 0) {
                best = distance;
                end = col;
            } else if (distance == reached && self->place[col] == UNSEEN) {
                self->seen[self->seen_count++] = self->ties[tie_count++] = col;
                self->place[col] = SETTLED;
                self->distance[col] = distance;
            } else {
                lower(self, col, distance);
            }
        }
        const bool tied = first_tie < tie_count;
        if (best <= reached || (!tied && (self->heap_count == 0 || self->distance[self->heap[0]] >= best))) {
            self->length = best;
            return end;
        }
        const int32_t col = tied ? self->ties[first_tie++] : take_nearest(self);
        row = self->row_of_column[col];
        reached = self->distance[col];
    }
}

static bool augment(matcher *self, int32_t root) {
    const int32_t end = search(self, root);
    if (end >= 0)
        self->row_logs[root] += self->length;
    for (int32_t k = 0; k < self->seen_count; k++) {
        const int32_t col = self->seen[k];
        if (end >= 0 && self->place[col] == SETTLED) {
            self->column_logs[col] -= self->length - self->distance[col];
            self->row_logs[self->row_of_column[col]] += self->length - self->distance[col];
        }
        self->place[col] = UNSEEN;
        self->distance[col] = INFINITY;
    }
    self->seen_count = self->heap_count = 0;
    for (int32_t col = end; col >= 0;) {
        const int32_t row = self->from[col], released = self->column_of_row[row];
        self->row_of_column[col] = row;
        self->column_of_row[row] = col;
        col = released;
    }
    return end >= 0;
}

/* Gives every row, and then every column, a largest entry of 1. */
static void remove_slack(const matcher *self) {
    const cs_pattern *pattern = self->pattern;
    for (int32_t col = 0; col < pattern->cols; col++)
        self->distance[col] = INFINITY;
    for (int32_t row = 0; row < pattern->rows; row++) {
        double least = INFINITY;
        for (int64_t entry = pattern->start[row]; entry < pattern->start[row + 1]; entry++)
            least = lesser(least, slack(self, row, entry));
        self->row_logs[row] += isinf(least) ? 0 : least;
        for (int64_t entry = pattern->start[row]; entry < pattern->start[row + 1]; entry++)
            self->distance[pattern->index[entry]] =
                lesser(self->distance[pattern->index[entry]], slack(self, row, entry));
    }
    for (int32_t col = 0; col < pattern->cols; col++)
        self->column_logs[col] += isinf(self->distance[col]) ? 0 : self->distance[col];
}

static void match_greedily(const matcher *self) {
    const cs_pattern *pattern = self->pattern;
    const double rounding = 1e-9;
    for (int32_t k = 0; k < pattern->rows; k++) {
        self->row_of_column[k] = self->column_of_row[k] = -1;
        self->place[k] = UNSEEN;
        self->distance[k] = INFINITY;
    }
    for (int32_t row = 0; row < pattern->rows; row++)
        for (int64_t entry = pattern->start[row]; entry < pattern->start[row + 1]; entry++) {
            const int32_t col = pattern->index[entry];
            if (self->row_of_column[col] < 0 && slack(self, row, entry) <= rounding) {
                self->row_of_column[col] = row;
                self->column_of_row[row] = col;
                break;
            }
        }
}

cs_status cs_match_heaviest(const cs_pattern *pattern, const double *logs, cs_workers *workers,
                            double *row_logs, double *column_logs, int32_t *row_of_column, cs_error *err) {
    const int64_t n = pattern->rows, budget = VISITS_PER_ENTRY * cs_pattern_entries(pattern) + FREE_VISITS;
    matcher self = {pattern, logs, row_logs, column_logs, .row_of_column = row_of_column};
    int32_t *integers = NULL;
    cs_status status;
    CS_TRY(CS_NEW(self.distance, n, err));
    CS_TRY(CS_NEW(integers, 6 * n, err));
    self.column_of_row = integers;
    self.from = integers + n;
    self.place = integers + 2 * n;
    self.heap = integers + 3 * n;
    self.seen = integers + 4 * n;
    self.ties = integers + 5 * n;
    remove_slack(&self);
    match_greedily(&self);
    for (int64_t row = 0, polled = 0; row < n && self.visits <= budget; row++) {
        if (self.column_of_row[row] < 0 && !augment(&self, (int32_t)row))
            break;
        if (self.visits - polled >= VISITS_PER_POLL) {
            polled = self.visits;
            CS_TRY(cs_workers_poll(workers, err));
        }
    }
done:
    cs_free(self.distance);
    cs_free(integers);
    return status;
}
