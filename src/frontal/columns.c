/* A front's columns are its pivots, those of the matrix's rows that start there, and those that its children
 * pass on. */
#include "frontal/columns.h"

#include "base/alloc.h"
#include "base/ranges.h"
#include "base/sort.h"
#include "frontal/subtrees.h"

/* One thread's set of positions. `local` is by position, and is believed only where `keys` points back. */
typedef struct {
    int32_t *local;
    int64_t *keys;
    uint64_t *bits; /* by position, and all zero between uses */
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

/* Sorts distinct positions. Where they are close enough together, it is quicker to set and then read bits. */
static void sort_positions(const column_set *set, int64_t *keys, int32_t count) {
    enum { WORDS_A_KEY = 8 };
    int64_t low = INT32_MAX, high = 0;
    for (int32_t k = 0; k < count; k++) {
        low = cs_min(low, keys[k]);
        high = cs_max(high, keys[k]);
    }
    if (count <= CS_SORT_RUN || (high - low) / 64 > WORDS_A_KEY * (int64_t)count) {
        cs_sort(keys, keys + count, count);
        return;
    }
    for (int32_t k = 0; k < count; k++)
        set->bits[keys[k] / 64] |= UINT64_C(1) << keys[k] % 64;
    for (int64_t word = low / 64; word <= high / 64; word++)
        for (uint64_t *bits = &set->bits[word]; *bits; *bits &= *bits - 1)
            *keys++ = 64 * word + __builtin_ctzll(*bits);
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
    sort_positions(set, set->keys + node->pivots, found - node->pivots);
}

/* The row of a solution to which a child's passed column is added. */
static inline int32_t target_row(const search *self, int32_t parent, int32_t passed) {
    const cs_node *node = &self->analysis->nodes[parent];
    const int32_t col = self->out->parent_col[passed];
    return col < node->pivots
               ? node->first_pivot + col
               : self->analysis->pattern.by_row.cols + self->out->first_passed[parent] + col - node->pivots;
}

/* Also counts what the children add to each row of a solution, one place on in `inflow_start`. */
static cs_status map_front(void *arg, int32_t front, int thread, cs_error *err) {
    search *self = arg;
    const cs_analysis *analysis = self->analysis;
    const cs_node *node = &analysis->nodes[front];
    const cs_columns *out = self->out;
    const int32_t n = analysis->pattern.by_row.cols, first = out->first_passed[front] - node->pivots;
    column_set *set = &self->sets[thread];
    if (!set->local) {
        CS_CHECK(CS_NEW(set->keys, 2 * (int64_t)analysis->widest, err));
        CS_CHECK(CS_NEW_ZEROED(set->bits, n / 64 + 1, err));
        CS_CHECK(CS_NEW_ZEROED(set->local, n, err));
    }
    find_columns(self, node, set);
    for (int32_t col = node->pivots; col < node->cols; col++) {
        out->position[first + col] = (int32_t)set->keys[col];
        set->local[set->keys[col]] = col;
    }
    for (int32_t child = node->first_child; child >= 0; child = analysis->nodes[child].sibling)
        for (int32_t k = out->first_passed[child]; k < out->first_passed[child + 1]; k++) {
            out->parent_col[k] = set->local[out->position[k]];
            out->inflow_start[target_row(self, front, k) + 1]++;
        }
    return CS_OK;
}

static cs_status list_inflow(void *arg, int64_t first, int64_t last, cs_error *err) {
    const search *self = arg;
    const cs_node *nodes = self->analysis->nodes;
    const cs_columns *out = self->out;
    const int32_t n = self->analysis->pattern.by_row.cols;
    for (int32_t front = (int32_t)first; front < last; front++)
        for (int32_t child = nodes[front].first_child; child >= 0; child = nodes[child].sibling)
            for (int32_t k = out->first_passed[child]; k < out->first_passed[child + 1]; k++)
                out->inflow[out->inflow_start[target_row(self, front, k) + 1]++] = n + k;
    return CS_OK;
}

/* Each row's count becomes its cursor, which ends as the start of the next. A singleton has no parent, so its
 * columns flow straight to their positions. */
static cs_status invert_flow(search *self, cs_workers *workers, cs_error *err) {
    const cs_analysis *analysis = self->analysis;
    const cs_columns *out = self->out;
    const int32_t n = analysis->pattern.by_row.cols, direct = out->first_passed[analysis->singletons];
    int32_t *cursor = out->inflow_start + 1, sum = 0;
    for (int32_t k = 0; k < direct; k++)
        cursor[out->position[k]]++;
    for (int64_t row = 0; row < n + out->passed; row++) {
        const int32_t count = cursor[row];
        cursor[row] = sum;
        sum += count;
    }
    for (int32_t k = 0; k < direct; k++)
        out->inflow[cursor[out->position[k]]++] = n + k;
    return cs_for_ranges(workers, analysis->node_count, cs_grain(analysis->node_count, out->passed),
                         list_inflow, self, err);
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
    CS_TRY(CS_NEW_ZEROED(out->inflow_start, analysis->pattern.by_row.cols + out->passed + 1, err));
    CS_TRY(cs_visit_fronts(analysis, workers, map_front, &self, err));
    status = invert_flow(&self, workers, err);
done:
    for (int thread = 0; thread < CS_MAX_THREADS; thread++) {
        cs_free(self.sets[thread].local);
        cs_free(self.sets[thread].keys);
        cs_free(self.sets[thread].bits);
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
