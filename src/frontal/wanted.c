/* Finding the job of a selected inversion that makes each wanted entry. */
#include <inttypes.h>

#include "base/ranges.h"
#include "frontal/inversion.h"

enum { NO_JOB = -1 };

typedef struct {
    const cs_inversion *plan;
    const cs_wanted *wanted;
    int32_t *front_of; /* by position */
    int32_t *job;      /* by wanted entry */
    cs_inverse_entry *entries;
} search;

/* Where `key` is among `count` ascending numbers, or -1. */
static int64_t find(const int32_t *numbers, int64_t count, int32_t key) {
    int64_t low = 0, high = count;
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        if (numbers[middle] < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count && numbers[low] == key ? low : -1;
}

/* A singleton of LU has only a row or only a column among the later positions, and so has its inverse. So
 * that is zero across the diagonal from an entry of M. Those of R have no such rule. */
static bool is_zero(const cs_analysis *analysis, int32_t row, int32_t col) {
    const cs_pattern *matrix = &analysis->pattern.by_row;
    return analysis->row_position &&
           find(matrix->index + matrix->start[col], cs_pattern_length(matrix, col), row) >= 0;
}

/* Whether the entry is reached. */
static bool locate(const search *self, int64_t k, int32_t i, int32_t j) {
    const cs_inversion *plan = self->plan;
    const cs_analysis *analysis = plan->analysis;
    const int32_t down = analysis->position[i];
    const int32_t across = (analysis->row_position ? analysis->row_position : analysis->position)[j];
    const int32_t first = (int32_t)cs_min(down, across), last = (int32_t)cs_max(down, across);
    if (first < analysis->singletons && (first < last || !analysis->row_position))
        return is_zero(analysis, i, j);
    const cs_inverse_front *front = &plan->fronts[self->front_of[first]];
    int32_t row = first - front->first_pivot, col = last - front->first_pivot;
    if (col >= front->pivots) {
        const int64_t passed =
            find(plan->columns->position + front->first_passed, front->cols - front->pivots, last);
        if (passed < 0)
            return false;
        col = front->pivots + (int32_t)passed;
    }
    const int32_t row_tile = cs_inverse_tile(front, row), col_tile = cs_inverse_tile(front, col);
    const bool below = down > across, is_held = plan->sides == 2 && row_tile == col_tile;
    self->job[k] = plan->first_job[self->front_of[first]] +
                   (int32_t)cs_inverse_job_of(cs_inverse_tiles(front), plan->sides, row_tile, col_tile,
                                              below && plan->sides == 2);
    row -= cs_inverse_start(front, row_tile);
    col -= cs_inverse_start(front, col_tile);
    const int64_t in_tile = below && is_held ? col * CS_TILE + row : row * CS_TILE + col;
    self->entries[k] = (cs_inverse_entry){(2 * k + (below && !is_held)) << 2 * CS_TILE_BITS | in_tile, i, j};
    return true;
}

static cs_status locate_range(void *arg, int64_t first, int64_t last, cs_error *err) {
    const search *self = arg;
    const int32_t n = self->plan->analysis->pattern.by_row.cols;
    for (int64_t k = first; k < last; k++) {
        const int32_t i = self->wanted->rows[k], j = self->wanted->cols[k];
        if (cs_min(i, j) < 0 || cs_max(i, j) >= n)
            return CS_FAIL(err, CS_BAD_VALUE, "an inverse of order %" PRId32 " has no entry (%d, %d)", n, i,
                           j);
        self->job[k] = NO_JOB;
        self->wanted->reached[k] = locate(self, k, i, j);
    }
    return CS_OK;
}

/* Each job's `first_entry` is first a count, then the end of its run, and steps back as the run is filled. */
static cs_status sort_by_job(cs_inversion *plan, const search *found, cs_error *err) {
    for (int64_t k = 0; k < found->wanted->count; k++)
        if (found->job[k] != NO_JOB)
            plan->jobs[found->job[k]].first_entry++;
    for (int64_t job = 0; job <= plan->job_count; job++)
        plan->jobs[job].first_entry = plan->entry_count += plan->jobs[job].first_entry;
    CS_CHECK(CS_NEW(plan->entries, plan->entry_count, err));
    for (int64_t k = found->wanted->count - 1; k >= 0; k--)
        if (found->job[k] != NO_JOB)
            plan->entries[--plan->jobs[found->job[k]].first_entry] = found->entries[k];
    return CS_OK;
}

cs_status cs_inversion_want(cs_inversion *plan, const cs_wanted *wanted, cs_workers *workers, cs_error *err) {
    search self = {plan, wanted, .front_of = NULL};
    cs_status status;
    CS_TRY(CS_NEW(self.front_of, plan->analysis->pattern.by_row.cols, err));
    CS_TRY(CS_NEW(self.job, wanted->count, err));
    CS_TRY(CS_NEW(self.entries, wanted->count, err));
    for (int32_t f = 0; f < plan->analysis->node_count; f++)
        for (int32_t k = 0; k < plan->fronts[f].pivots; k++)
            self.front_of[plan->fronts[f].first_pivot + k] = f;
    CS_TRY(cs_for_ranges(workers, wanted->count, CS_PIECE_ENTRIES / 4, locate_range, &self, err));
    status = sort_by_job(plan, &self, err);
done:
    cs_free(self.front_of);
    cs_free(self.job);
    cs_free(self.entries);
    return status;
}
