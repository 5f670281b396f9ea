/* The analysis for a multifrontal QR (Davis, TOMS 38(1), 2011). */
#include "frontal/columnwise.h"

#include "base/alloc.h"
#include "base/ranges.h"
#include "frontal/amalgamation.h"
#include "frontal/singletons.h"

typedef struct {
    const cs_analysis *analysis;
    const cs_elimination *steps;
    cs_pattern leftmost; /* one entry a row */
} row_sort;

static cs_status find_leftmost(void *arg, int64_t first, int64_t last, cs_error *err) {
    const row_sort *job = arg;
    for (int64_t row = first; row < last; row++) {
        const int32_t step = job->steps->leftmost[row];
        job->leftmost.start[row + 1] = row + 1;
        job->leftmost.index[row] = step < 0 ? job->leftmost.cols - 1
                                            : job->analysis->position[job->analysis->elimination_order[step]];
    }
    return CS_OK;
}

static cs_status sort_rows(cs_analysis *self, const cs_elimination *steps, cs_workers *workers,
                           cs_error *err) {
    const cs_pattern *matrix = &self->pattern.by_row;
    row_sort job = {.analysis = self, .steps = steps};
    cs_status status;
    CS_TRY(cs_pattern_create(&job.leftmost, matrix->rows, matrix->cols + 1, matrix->rows, err));
    job.leftmost.start[0] = 0;
    CS_TRY(cs_for_ranges(workers, matrix->rows, CS_PIECE_ENTRIES, find_leftmost, &job, err));
    status = cs_pattern_transpose(&job.leftmost, &self->starters, NULL, workers, err);
done:
    cs_pattern_free(&job.leftmost);
    return status;
}

cs_status cs_qr_analysis_create(const cs_pattern *pattern, cs_order_method method, const int32_t *given,
                                int32_t long_row, cs_workers *workers, cs_analysis **out, cs_error *err) {
    const int32_t n = pattern->cols;
    cs_analysis *self = NULL;
    cs_elimination steps = {0};
    cs_status status;
    CS_TRY(CS_NEW_ZEROED(self, 1, err));
    cs_two_way *own = &self->pattern;
    CS_TRY(cs_two_way_copy(pattern, own, workers, err));
    if (long_row > 0)
        CS_TRY(cs_eliminate_singletons_first(own, method, given, long_row, workers, &self->singleton_rounds,
                                             &steps, err));
    else
        CS_TRY(cs_elimination_create(&own->by_row, &own->by_column, method, given, workers, &steps, err));

    self->singletons = self->singleton_rounds.start[self->singleton_rounds.rounds];
    CS_TRY(cs_amalgamate_qr(self, &steps, workers, err));
    for (int32_t k = 0; k < n; k++)
        self->position[self->order[k]] = k;
    CS_TRY(sort_rows(self, &steps, workers, err));
    *out = self;
    self = NULL;
done:
    cs_elimination_free(&steps);
    cs_analysis_destroy(self);
    return status;
}
