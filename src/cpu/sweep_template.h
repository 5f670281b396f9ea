/* For typed_template.h: one band of a sweep. */
#ifndef CS_CPU_SWEEP_TEMPLATE_H
#define CS_CPU_SWEEP_TEMPLATE_H

#include "cpu/triangles.h"

/* One item's part in a band. */
typedef struct {
    const cs_sweep_args *args;
    const cs_band *band;
    int64_t item, each;
    int height;
    const scalar *front, *own; /* the rows of U: all of the front's, and the band's */
    scalar *solution, *rows[CS_BAND];
} band_work;

INLINE scalar *solution_row(const band_work *self, int64_t row) {
    return self->solution + row * self->each;
}

INLINE void start_rows(band_work *self) {
    const cs_sweep_args *args = self->args;
    for (int i = 0; i < self->height; i++) {
        const int32_t position = self->band->first_pivot + self->band->left + i;
        const scalar *b =
            vector_row(args->b, self->item, self->each, args->b_index ? args->b_index[position] : position);
        self->rows[i] = solution_row(self, position);
        for (int64_t v = 0; v < self->each; v++)
            self->rows[i][v] = args->negated ? -b[v] : b[v];
    }
}

INLINE void end_rows(const band_work *self) {
    const cs_sweep_args *args = self->args;
    for (int i = 0; i < self->height; i++) {
        const int32_t position = self->band->first_pivot + self->band->left + i;
        if (cs_stack_factor(args->live, self->item, position) == 0)
            memset(self->rows[i], 0, (size_t)self->each * sizeof(scalar));
        if (args->x.data)
            memcpy(vector_row(args->x, self->item, self->each,
                              args->x_index ? args->x_index[position] : position),
                   self->rows[i], (size_t)self->each * sizeof(scalar));
    }
}

INLINE void exchange_band(const band_work *self, bool back) {
    const cs_stack exchange = self->args->exchange;
    if (exchange.data)
        exchange_rows(self->rows,
                      integers_of(exchange, self->item) + self->band->first_pivot + self->band->left,
                      self->height, self->each, back);
}

INLINE void sweep_up(band_work *self) {
    const cs_band *band = self->band;
    const cs_sweep_tables *tables = &self->args->tables;
    const int64_t each = self->each;
    const int height = self->height, width = (int)cs_min(CS_BAND, band->cols - band->left);
    scalar *known[CS_BAND];
    for (int i = 0; i < width; i++) {
        const int32_t row = cs_band_row(band, tables->positions, band->left + i);
        scalar *restrict sum = self->rows[i] = solution_row(self, row);
        for (int64_t v = 0; i >= height && v < each; v++)
            sum[v] = 0;
        for (int32_t k = tables->inflow_start[row]; k < tables->inflow_start[row + 1]; k++)
            add_row(sum, solution_row(self, tables->inflow[k]), 1, each);
    }
    for (int32_t top = 0; top < cs_min(band->left, band->pivots); top += CS_BAND) {
        const int depth = cs_band_height(band->pivots, top);
        for (int k = 0; k < depth; k++)
            known[k] = solution_row(self, band->first_pivot + top + k);
        const scalar *a =
            self->front + cs_band_rows(band->cols, top) + cs_band_column(depth, band->left - top);
        subtract_product((product){self->rows, width, a, depth, 1, known, depth, each}, true);
    }
    if (height > 0) {
        exchange_band(self, false);
        solve_triangle(self->rows, self->own, height, each, true);
    }
    if (height > 0 && height < width)
        subtract_product((product){self->rows + height, width - height,
                                   self->own + cs_band_column(height, height), height, 1, self->rows, height,
                                   each},
                         true);
}

INLINE void sweep_down(band_work *self) {
    const cs_band *band = self->band;
    const int64_t each = self->each;
    const int height = self->height;
    scalar *known[2 * CS_BAND];
    for (int64_t left = band->left + height; left < band->cols; left += 2 * CS_BAND) {
        const int depth = (int)cs_min(2 * CS_BAND, band->cols - left);
        for (int64_t col = left; col < left + depth; col++)
            known[col - left] = solution_row(
                self, col < band->pivots
                          ? band->first_pivot + col
                          : self->args->tables.position[band->first_passed + col - band->pivots]);
        const scalar *a = self->own + cs_band_column(height, left - band->left);
        subtract_product((product){self->rows, height, a, 1, height, known, depth, each}, false);
    }
    solve_triangle(self->rows, self->own, height, each, false);
    exchange_band(self, true);
}

INLINE void sweep_as(const cs_sweep_args *args, int64_t item, const cs_band *band, const int64_t each) {
    band_work self;
    self.args = args;
    self.band = band;
    self.item = item;
    self.each = each;
    self.height = cs_band_height(band->pivots, band->left);
    self.front = item_of(args->factor, item) + band->factor;
    self.own = self.front + cs_band_rows(band->cols, cs_min(band->left, band->pivots));
    self.solution = vector_row(args->solution, item, each, 0);
    start_rows(&self);
    if (args->upward)
        sweep_up(&self);
    else if (self.height > 0)
        sweep_down(&self);
    end_rows(&self);
}

VECTORIZED static void sweep(const cs_sweep_args *args, int64_t item, const cs_band *band) {
    if (args->each == 1)
        sweep_as(args, item, band, 1);
    else
        sweep_as(args, item, band, args->each);
}

#endif
