/* For typed_template.h: one band of a sweep. */
#ifndef CS_CPU_SWEEP_TEMPLATE_H
#define CS_CPU_SWEEP_TEMPLATE_H

#include "cpu/triangles.h"

/* One item's part in a band. */
typedef struct {
    const cs_sweep_args *args;
    cs_band band;
    int64_t item, each;
    int32_t position; /* of its first pivot */
    int height;
    const scalar *front, *own; /* the rows of U: all of the front's, and the band's */
    scalar *solution;
} band_work;

INLINE scalar *solution_row(const band_work *self, int64_t row) {
    return self->solution + row * self->each;
}

INLINE const scalar *row_of_b(const band_work *self, int32_t position) {
    const cs_sweep_args *args = self->args;
    return vector_row(args->b, self->item, self->each, args->b_index ? args->b_index[position] : position);
}

/* Starts `count` rows of the solution with those of b, or with zeros. On the way up they get their inflow. */
INLINE void start_rows(const band_work *self, int32_t first, int count, const bool from_b,
                       const bool upward) {
    const cs_sweep_args *args = self->args;
    const int32_t *starts = args->tables.inflow_start, *inflow = args->tables.inflow;
    const int64_t each = self->each;
    const REAL sign = args->negated ? -1 : 1;
    for (int32_t row = first; each > 1 && from_b && row < first + count; row++)
        cs_fetch(row_of_b(self, row), each * (int64_t)sizeof(scalar));
    for (int32_t row = first; row < first + count; row++) {
        const scalar *b = from_b ? row_of_b(self, row) : NULL;
        int64_t v = 0;
        for (; v + LANE_ELEMENTS <= each; v += LANE_ELEMENTS) {
            lanes sum = {0};
            if (from_b)
                sum = sign * LANES_AT(b + v);
            for (int32_t k = upward ? starts[row] : 0; upward && k < starts[row + 1]; k++)
                sum += LANES_AT(solution_row(self, inflow[k]) + v);
            LANES_AT(solution_row(self, row) + v) = sum;
        }
        for (; v < each; v++) {
            scalar sum = from_b ? sign * b[v] : 0;
            for (int32_t k = upward ? starts[row] : 0; upward && k < starts[row + 1]; k++)
                sum += solution_row(self, inflow[k])[v];
            solution_row(self, row)[v] = sum;
        }
    }
}

INLINE void end_rows(const band_work *self) {
    const cs_sweep_args *args = self->args;
    const size_t bytes = (size_t)self->each * sizeof(scalar);
    for (int32_t row = self->position; args->live.data && row < self->position + self->height; row++)
        if (*cs_stack_double(args->live, self->item, row) == 0)
            memset(solution_row(self, row), 0, bytes);
    for (int32_t row = self->position; args->x.data && row < self->position + self->height; row++)
        memcpy(vector_row(args->x, self->item, self->each, args->x_index ? args->x_index[row] : row),
               solution_row(self, row), bytes);
}

INLINE void solve_band(const band_work *self, const bool upward) {
    const cs_stack stack = self->args->exchange;
    const int32_t *exchange = stack.data ? integers_of(stack, self->item) + self->position : NULL;
    scalar *rows = solution_row(self, self->position);
    if (exchange && upward)
        exchange_rows(rows, self->each, exchange, self->height, self->each, false);
    solve_triangle(rows, self->own, self->height, self->each, upward);
    if (exchange && !upward)
        exchange_rows(rows, self->each, exchange, self->height, self->each, true);
}

/* The solution's rows for `count` of the front's columns from `left` on, which are all pivots or all passed
 * on, lose what the pivots of the band at `top` give them. */
INLINE void pass_up(const band_work *self, int32_t top, int32_t left, int count) {
    const cs_band *band = &self->band;
    const int depth = cs_band_height(band->pivots, top);
    const scalar *a = self->front + cs_band_rows(band->cols, top) + cs_band_column(depth, left - top);
    scalar *first = solution_row(self, cs_band_row(band, self->args->tables.positions, left)),
           *solved = solution_row(self, band->first_pivot + top), *rows[CS_BAND], *known[CS_BAND];
    if (self->each == 1 && depth == CS_BAND) {
        subtract_dots(first, a, CS_BAND, count, solved, CS_BAND);
    } else if (self->each == 1) {
        subtract_dots(first, a, depth, count, solved, depth);
    } else {
        cs_fetch(a, count * depth * (int64_t)sizeof *a);
        point_at_rows(rows, first, self->each, count);
        point_at_rows(known, solved, self->each, depth);
        subtract_product((product){rows, count, a, depth, 1, known, depth, self->each}, true);
    }
}

INLINE void sweep_up(const band_work *self) {
    const cs_band *band = &self->band;
    const int32_t rest = band->left + self->height;
    const int passed = (int)cs_min(CS_BAND, band->cols - band->left) - self->height;
    if (self->height > 0) {
        start_rows(self, self->position, self->height, true, true);
        for (int32_t top = 0; top < band->left; top += CS_BAND)
            pass_up(self, top, band->left, self->height);
        solve_band(self, true);
    }
    if (passed > 0) {
        start_rows(self, cs_band_row(band, self->args->tables.positions, rest), passed, false, true);
        for (int32_t top = 0; top < band->pivots; top += CS_BAND)
            pass_up(self, top, rest, passed);
    }
}

INLINE void sweep_down(const band_work *self) {
    const cs_band *band = &self->band;
    const int height = self->height;
    scalar *first = solution_row(self, self->position), *rows[CS_BAND], *known[2 * CS_BAND], x[2 * CS_BAND];
    start_rows(self, self->position, height, true, false);
    for (int64_t left = band->left + height; left < band->cols; left += 2 * CS_BAND) {
        const int depth = (int)cs_min(2 * CS_BAND, band->cols - left);
        for (int64_t col = left; col < left + depth; col++) {
            scalar *row = solution_row(
                self, col < band->pivots
                          ? band->first_pivot + col
                          : self->args->tables.position[band->first_passed + col - band->pivots]);
            if (self->each == 1)
                x[col - left] = *row;
            else
                known[col - left] = row;
        }
        const scalar *a = self->own + cs_band_column(height, left - band->left);
        if (self->each == 1) {
            subtract_columns(first, a, height, x, depth, height);
        } else {
            cs_fetch(a, height * depth * (int64_t)sizeof *a);
            point_at_rows(rows, first, self->each, height);
            subtract_product((product){rows, height, a, 1, height, known, depth, self->each}, false);
        }
    }
    solve_band(self, false);
}

INLINE void sweep_as(const cs_sweep_args *args, int64_t item, int32_t job, const int64_t each) {
    const cs_band band = args->tables.bands[job];
    const scalar *front = item_of(args->factor, item) + band.factor;
    const band_work self = {.args = args,
                            .band = band,
                            .item = item,
                            .each = each,
                            .position = band.first_pivot + (int32_t)cs_min(band.left, band.pivots),
                            .height = cs_band_height(band.pivots, band.left),
                            .front = front,
                            .own = front + cs_band_rows(band.cols, cs_min(band.left, band.pivots)),
                            .solution = vector_row(args->solution, item, each, 0)};
    if (args->upward)
        sweep_up(&self);
    else if (self.height > 0)
        sweep_down(&self);
    end_rows(&self);
}

VECTORIZED static void sweep_one(const void *record, int64_t item, int32_t job) {
    sweep_as(record, item, job, 1);
}

FUSED static void sweep_many(const void *record, int64_t item, int32_t job) {
    const cs_sweep_args *args = record;
    if (args->each > 1)
        sweep_as(args, item, job, args->each);
}

#endif
