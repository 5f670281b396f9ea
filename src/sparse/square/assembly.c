/* What each job adds up: its entries of the matrix, and its pieces of the children's contribution blocks.
 * The fronts are walked twice, to count these and to list them. */
#include "base/alloc.h"
#include "base/ranges.h"
#include "sparse/square/plan.h"

typedef struct {
    cs_square_plan *plan;
    bool listing;
    int64_t grain;
    int32_t *local[CS_MAX_THREADS]; /* by position: its column in the thread's front */
} assembly;

typedef struct {
    cs_square_plan *plan;
    bool listing;
    const cs_node *node;
    cs_square_job *jobs;
    int32_t *local;
} front;

static inline cs_square_job *job_at(const front *self, int32_t row, int32_t col, int side) {
    return self->jobs + cs_tile_job(cs_tiles_of(self->node->cols), cs_square_sides(self->plan),
                                    row >> CS_TILE_BITS, col >> CS_TILE_BITS, side);
}

/* On the second side, `row` and `col` are those of the adjoint. */
static inline void add_entry(const front *self, int32_t row, int32_t col, int side, int64_t source) {
    cs_square_job *job = job_at(self, row, col, side);
    const int32_t number = job->entries++, i = row % CS_TILE, j = col % CS_TILE;
    if (self->listing)
        self->plan->entries[job->first_entry + number] =
            source << 2 * CS_TILE_BITS | (side == job->side ? i << CS_TILE_BITS | j : j << CS_TILE_BITS | i);
}

static void add_entries(const front *self) {
    const cs_analysis *analysis = self->plan->analysis;
    for (int side = 0; side < cs_square_sides(self->plan); side++) {
        const cs_pattern *lines = side ? &analysis->pattern.by_column : &analysis->pattern.by_row;
        const int32_t *line_at = side ? analysis->order : analysis->row_order;
        const int32_t *position_of = side ? analysis->row_position : analysis->position;
        for (int32_t pivot = 0, own = self->node->first_pivot; pivot < self->node->pivots; pivot++, own++)
            for (int64_t k = lines->start[line_at[own]], end = lines->start[line_at[own] + 1]; k < end; k++) {
                const int32_t other = position_of[lines->index[k]];
                if (other >= own + side)
                    add_entry(self, pivot, self->local[other], side, side ? analysis->pattern.source[k] : k);
            }
    }
}

/* The end of the run of a child's columns that share the parent's tile with column `first`. */
static int32_t run_end(const int32_t *parent_col, int32_t first, int32_t count) {
    int32_t low = first, high = (int32_t)cs_min(first + CS_TILE, count);
    const int32_t last = parent_col[first] | (CS_TILE - 1);
    while (parent_col[high - 1] > last) {
        const int32_t middle = (low + high) / 2;
        if (parent_col[middle] > last)
            high = middle;
        else
            low = middle;
    }
    return high;
}

static void add_pieces(const front *self, int32_t child) {
    cs_square_plan *plan = self->plan;
    cs_piece piece = {child, cs_handed_on(&plan->analysis->nodes[child]),
                      .first_passed = plan->columns.first_passed[child]};
    const int32_t *parent_col = plan->columns.parent_col + piece.first_passed;
    for (; piece.top < piece.order; piece.top = piece.bottom) {
        piece.bottom = run_end(parent_col, piece.top, piece.order);
        for (piece.left = piece.top; piece.left < piece.order; piece.left = piece.right) {
            piece.right = run_end(parent_col, piece.left, piece.order);
            for (int side = 0; side < (piece.left == piece.top ? 1 : cs_square_sides(plan)); side++) {
                cs_square_job *job = job_at(self, parent_col[piece.top], parent_col[piece.left], side);
                const int32_t number = job->pieces++;
                if (self->listing)
                    plan->pieces[job->first_piece + number] = piece;
            }
        }
    }
}

static cs_status walk_fronts(void *arg, int64_t index, int thread, cs_error *err) {
    assembly *self = arg;
    cs_square_plan *plan = self->plan;
    const cs_analysis *analysis = plan->analysis;
    if (!self->local[thread])
        CS_CHECK(CS_NEW(self->local[thread], analysis->pattern.by_row.cols, err));
    for (int64_t f = index * self->grain; f < cs_min((index + 1) * self->grain, analysis->node_count); f++) {
        const cs_node *node = &analysis->nodes[f];
        const front own = {plan, self->listing, node, plan->jobs + plan->first_job[f], self->local[thread]};
        const int32_t *passed = plan->columns.position + plan->columns.first_passed[f];
        for (int32_t col = 0; col < node->cols; col++)
            own.local[col < node->pivots ? node->first_pivot + col : passed[col - node->pivots]] = col;
        add_entries(&own);
        for (int32_t child = node->first_child; child >= 0; child = analysis->nodes[child].sibling)
            add_pieces(&own, child);
    }
    return CS_OK;
}

static cs_status make_room(cs_square_plan *plan, cs_error *err) {
    for (cs_square_job *job = plan->jobs; job < plan->jobs + plan->first_job[plan->analysis->node_count];
         job++) {
        job->first_entry = plan->entry_count;
        job->first_piece = (int32_t)plan->piece_count;
        plan->entry_count += job->entries;
        plan->piece_count += job->pieces;
        job->entries = job->pieces = 0;
    }
    if (plan->piece_count > INT32_MAX)
        return CS_FAIL(err, CS_NO_HOST_MEMORY, "the factorization would add up more than 2^31 blocks");
    CS_CHECK(CS_NEW(plan->entries, plan->entry_count, err));
    return CS_NEW(plan->pieces, plan->piece_count, err);
}

cs_status cs_square_plan_assembly(cs_square_plan *plan, cs_workers *workers, cs_error *err) {
    const cs_analysis *analysis = plan->analysis;
    const int64_t work = cs_pattern_entries(&analysis->pattern.by_row) + plan->columns.passed;
    assembly self = {plan, .grain = cs_grain(analysis->node_count, work)};
    const int64_t runs = cs_ceil_div(analysis->node_count, self.grain);
    const int threads = (int)cs_clamp(runs / 2, 1, CS_MAX_THREADS);
    cs_status status;
    CS_TRY(cs_workers_run(workers, threads, runs, walk_fronts, &self, err));
    CS_TRY(make_room(plan, err));
    self.listing = true;
    status = cs_workers_run(workers, threads, runs, walk_fronts, &self, err);
done:
    for (int thread = 0; thread < CS_MAX_THREADS; thread++)
        cs_free(self.local[thread]);
    return status;
}
