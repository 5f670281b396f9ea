/* From the column elimination tree to fronts, by relaxed amalgamation (Ashcraft and Grimes, TOMS 15(4),
 * 1989). */
#include "frontal/analysis.h"

#include <string.h>

#include "base/alloc.h"
#include "base/ranges.h"
#include "frontal/singletons.h"

/* A step of the elimination, with the steps merged into it so far. */
typedef struct {
    int64_t zeros; /* entries of its rows of R that only merging brought in */
    int32_t pivots, cols;
    int32_t subtree; /* steps, its own included */
    int32_t node;
    bool merged; /* into its parent */
} group;

static int64_t trapezoid(int64_t pivots, int64_t cols) {
    return pivots * cols - pivots * (pivots - 1) / 2;
}

/* The percentage of a merged front's rows of R that may be padding. A front has a fixed cost, which only the
 * small ones notice. On the public test matrices these keep R within the size that SuiteSparseQR stores. */
static int64_t padding_allowed(int64_t pivots) {
    return pivots <= 4 ? 70 : pivots <= 16 ? 35 : pivots <= 48 ? 12 : 4;
}

/* A child with more pivots than this joins its parent only if it is most of the parent's subtree. Otherwise
 * it would wait for a sibling that it could have run beside. */
enum { SMALL_CHILD = 32 };

static void try_merging(group *child, group *parent) {
    if (child->pivots > SMALL_CHILD && 4 * (int64_t)child->subtree < 3 * (int64_t)parent->subtree)
        return;
    const int32_t pivots = child->pivots + parent->pivots, cols = child->pivots + parent->cols;
    const int64_t zeros = child->zeros + parent->zeros + (int64_t)child->pivots * (cols - child->cols);
    if (100 * (double)zeros > (double)padding_allowed(pivots) * (double)trapezoid(pivots, cols))
        return;
    child->merged = true;
    parent->zeros = zeros;
    parent->pivots = pivots;
    parent->cols = cols;
}

/* Fills all of `groups` but `node`, and counts the fronts. */
static void merge_steps(cs_analysis *self, const cs_elimination *steps, group *groups) {
    const cs_singletons *singletons = &self->singleton_rounds;
    const int32_t n = self->pattern.by_row.cols, *parent = steps->parent;
    for (int32_t k = 0; k < n; k++)
        groups[k] = (group){.pivots = 1, .cols = steps->count[k], .subtree = 1};
    for (int32_t k = 0; k < n; k++)
        if (parent[k] >= 0)
            groups[parent[k]].subtree += groups[k].subtree;
    for (int32_t k = 0; k < n; k++)
        if (parent[k] >= 0)
            try_merging(&groups[k], &groups[parent[k]]);
    self->node_count = self->singletons = singletons->start[singletons->rounds];
    for (int32_t k = self->singletons; k < n; k++)
        self->node_count += !groups[k].merged;
}

static void number_fronts(cs_analysis *self, const cs_elimination *steps, group *groups) {
    const int32_t n = self->pattern.by_row.cols;
    /* Backwards, which meets a parent before its children. */
    int32_t position = n, next = self->node_count;
    for (int32_t k = n - 1; k >= 0; k--) {
        group *own = &groups[k];
        const int32_t above = steps->parent[k] < 0 ? -1 : groups[steps->parent[k]].node;
        own->node = own->merged ? above : --next;
        if (own->merged)
            continue;
        self->nodes[own->node] =
            (cs_node){position, own->pivots, own->cols,
                      above,    -1,          .sibling = above < 0 ? -1 : self->nodes[above].first_child};
        position -= own->pivots;
        if (above >= 0)
            self->nodes[above].first_child = own->node;
        self->widest = (int32_t)cs_max(self->widest, own->cols);
        const double wide = own->cols, narrow = own->cols - own->pivots;
        self->r_entries += trapezoid(own->pivots, own->cols);
        self->squares += (wide * wide * wide - narrow * narrow * narrow) / 3;
    }

    /* `first_pivot` starts at the front's end and steps back as its columns arrive. */
    for (int32_t k = n - 1; k >= 0; k--) {
        const int32_t place = --self->nodes[groups[k].node].first_pivot;
        self->order[place] = steps->order[k];
        self->position[steps->order[k]] = place;
    }
}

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
        job->leftmost.index[row] =
            step < 0 ? job->leftmost.cols - 1 : job->analysis->position[job->steps->order[step]];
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

cs_status cs_analysis_create(const cs_pattern *pattern, cs_order_method method, const int32_t *given,
                             int32_t long_row, cs_workers *workers, cs_analysis **out, cs_error *err) {
    const int32_t n = pattern->cols;
    const int64_t entries = cs_pattern_entries(pattern);
    cs_analysis *self = NULL;
    cs_elimination steps = {0};
    group *groups = NULL;
    cs_status status;
    CS_TRY(CS_NEW_ZEROED(self, 1, err));
    cs_two_way *own = &self->pattern;
    CS_TRY(cs_pattern_create(&own->by_row, pattern->rows, n, entries, err));
    memcpy(own->by_row.start, pattern->start, ((size_t)pattern->rows + 1) * sizeof *pattern->start);
    if (entries > 0)
        memcpy(own->by_row.index, pattern->index, (size_t)entries * sizeof *pattern->index);
    CS_TRY(cs_two_way_finish(own, workers, err));
    if (long_row > 0)
        CS_TRY(cs_eliminate_singletons_first(own, method, given, long_row, workers, &self->singleton_rounds,
                                             &steps, err));
    else
        CS_TRY(cs_elimination_create(&own->by_row, &own->by_column, method, given, workers, &steps, err));

    CS_TRY(CS_NEW(groups, n, err));
    merge_steps(self, &steps, groups);
    CS_TRY(cs_workers_poll(workers, err));
    CS_TRY(CS_NEW(self->nodes, self->node_count, err));
    CS_TRY(CS_NEW(self->order, n, err));
    CS_TRY(CS_NEW(self->position, n, err));
    number_fronts(self, &steps, groups);
    CS_TRY(sort_rows(self, &steps, workers, err));
    self->elimination_order = steps.order;
    steps.order = NULL;
    *out = self;
    self = NULL;
done:
    cs_free(groups);
    cs_elimination_free(&steps);
    cs_analysis_destroy(self);
    return status;
}

void cs_analysis_destroy(cs_analysis *analysis) {
    if (!analysis)
        return;
    cs_two_way_free(&analysis->pattern);
    cs_pattern_free(&analysis->starters);
    cs_free(analysis->elimination_order);
    cs_free(analysis->order);
    cs_free(analysis->position);
    cs_free(analysis->nodes);
    cs_free(analysis);
}
