/* A front's columns are its pivots, those of the matrix's rows that start there, and those that its children
 * pass on. */
#include "frontal/columns.h"

#include "base/alloc.h"
#include "base/sort.h"
#include "frontal/subtrees.h"

/* One thread's set of positions. `local` is by position, and is believed only where `keys` points back. */
typedef struct {
    int32_t *local;
    int64_t *keys;
} column_set;

typedef struct {
    const cs_analysis *analysis;
    cs_columns *out;
    column_set sets[CS_MAX_THREADS];
} search;

static inline int32_t add_column(const column_set *set, int32_t found, int32_t position) {
    const int32_t seen = set->local[position];
    if (seen < found && set->keys[seen] == position)
        return found;
    set->local[position] = found;
    set->keys[found] = position;
    return found + 1;
}

/* Leaves the front's columns in the set, in order. The analysis has counted them exactly. */
static void find_columns(const search *self, const cs_node *node, const column_set *set) {
    const cs_analysis *analysis = self->analysis;
    const cs_pattern *lists = cs_front_lists(analysis);
    const int32_t *first_passed = self->out->first_passed;
    int32_t found = 0;
    for (int32_t k = 0; k < node->pivots; k++)
        found = add_column(set, found, node->first_pivot + k);
    for (int32_t child = node->first_child; child >= 0; child = analysis->nodes[child].sibling)
        for (int32_t k = first_passed[child]; k < first_passed[child + 1] && found < node->cols; k++)
            found = add_column(set, found, self->out->position[k]);
    int64_t count;
    const int32_t *rows = cs_front_rows(analysis, node, &count);
    for (int64_t k = 0; k < count && found < node->cols; k++)
        for (int64_t entry = lists->start[rows[k]]; entry < lists->start[rows[k] + 1]; entry++) {
            const int32_t position = analysis->position[lists->index[entry]];
            if (position >= node->first_pivot + node->pivots)
                found = add_column(set, found, position);
        }
    cs_sort(set->keys + node->pivots, set->keys + found, found - node->pivots);
}

/* Also notes in `inflow`, by passed column, the row of a solution to which it is added. */
static cs_status map_front(void *arg, int32_t front, int thread, cs_error *err) {
    search *self = arg;
    const cs_analysis *analysis = self->analysis;
    const cs_node *node = &analysis->nodes[front];
    const cs_columns *out = self->out;
    const int32_t n = analysis->pattern.by_row.cols, first = out->first_passed[front] - node->pivots;
    column_set *set = &self->sets[thread];
    if (!set->local) {
        CS_CHECK(CS_NEW(set->keys, 2 * (int64_t)analysis->widest, err));
        CS_CHECK(CS_NEW_ZEROED(set->local, n, err));
    }
    find_columns(self, node, set);
    for (int32_t col = node->pivots; col < node->cols; col++) {
        /* A singleton has no parent, so its columns flow straight to their positions. */
        out->inflow[first + col] = out->position[first + col] = (int32_t)set->keys[col];
        set->local[set->keys[col]] = col;
    }
    for (int32_t child = node->first_child; child >= 0; child = analysis->nodes[child].sibling)
        for (int32_t k = out->first_passed[child]; k < out->first_passed[child + 1]; k++) {
            const int32_t col = out->parent_col[k] = set->local[out->position[k]];
            out->inflow[k] = col < node->pivots ? node->first_pivot + col : n + first + col;
        }
    return CS_OK;
}

/* From where each passed column goes, to what comes to each row. */
static cs_status invert_flow(cs_columns *self, int32_t n, cs_error *err) {
    const int32_t *target = self->inflow;
    int32_t *inflow;
    CS_CHECK(CS_NEW_ZEROED(self->inflow_start, n + self->passed + 1, err));
    CS_CHECK(CS_NEW(inflow, self->passed, err));
    for (int64_t k = 0; k < self->passed; k++)
        self->inflow_start[target[k]]++;
    for (int64_t row = 0; row < n + self->passed; row++)
        self->inflow_start[row + 1] += self->inflow_start[row];
    for (int64_t k = self->passed - 1; k >= 0; k--)
        inflow[--self->inflow_start[target[k]]] = (int32_t)(n + k);
    cs_free(self->inflow);
    self->inflow = inflow;
    return CS_OK;
}

cs_status cs_columns_create(const cs_analysis *analysis, cs_workers *workers, cs_columns *out,
                            cs_error *err) {
    search self = {.analysis = analysis, .out = out};
    cs_status status;
    CS_TRY(CS_NEW_ZEROED(out->first_passed, analysis->node_count + 1, err));
    for (int32_t front = 0; front < analysis->node_count; front++)
        out->first_passed[front + 1] =
            out->first_passed[front] + analysis->nodes[front].cols - analysis->nodes[front].pivots;
    out->passed = out->first_passed[analysis->node_count];
    CS_TRY(CS_NEW(out->position, out->passed, err));
    CS_TRY(CS_NEW_ZEROED(out->parent_col, out->passed, err));
    CS_TRY(CS_NEW(out->inflow, out->passed, err));
    CS_TRY(cs_visit_fronts(analysis, workers, map_front, &self, err));
    status = invert_flow(out, analysis->pattern.by_row.cols, err);
done:
    for (int thread = 0; thread < CS_MAX_THREADS; thread++) {
        cs_free(self.sets[thread].local);
        cs_free(self.sets[thread].keys);
    }
    return status;
}

void cs_columns_free(cs_columns *columns) {
    cs_free(columns->first_passed);
    cs_free(columns->position);
    cs_free(columns->parent_col);
    cs_free(columns->inflow_start);
    cs_free(columns->inflow);
}
