#include "frontal/singletons.h"

#include <string.h>

static cs_status empty_taken_rows(const cs_pattern *by_row, const cs_peeling *self, cs_pattern *rest,
                                  cs_error *err) {
    CS_CHECK(cs_pattern_create(rest, by_row->rows, by_row->cols, cs_pattern_entries(by_row), err));
    rest->start[0] = 0;
    for (int32_t row = 0; row < by_row->rows; row++) {
        const int32_t length = self->singleton[row] >= 0 ? 0 : cs_pattern_length(by_row, row);
        memcpy(rest->index + rest->start[row], by_row->index + by_row->start[row],
               (size_t)length * sizeof *rest->index);
        rest->start[row + 1] = rest->start[row] + length;
    }
    return CS_OK;
}

/* The singletons' columns are empty in the rest, so they are lone roots, and moving them keeps the postorder.
 */
static void move_singletons_first(const cs_pattern *by_row, const cs_peeling *self, cs_elimination *steps) {
    const int32_t count = cs_peeling_count(self);
    int32_t *moved = self->degree, next = by_row->cols;
    for (int32_t k = 0; k < count; k++)
        steps->count[steps->step[self->column[k]]] = 0;
    for (int32_t k = by_row->cols - 1; k >= 0; k--) {
        if (steps->count[k] == 0)
            continue;
        moved[k] = --next;
        steps->order[next] = steps->order[k];
        steps->count[next] = steps->count[k];
        steps->parent[next] = steps->parent[k] < 0 ? -1 : moved[steps->parent[k]];
    }
    for (int32_t row = 0; row < by_row->rows; row++)
        if (steps->leftmost[row] >= 0)
            steps->leftmost[row] = moved[steps->leftmost[row]];
    for (int32_t k = 0; k < count; k++) {
        steps->order[k] = self->column[k];
        steps->count[k] = cs_pattern_length(by_row, self->row[k]);
        steps->parent[k] = -1;
        steps->leftmost[self->row[k]] = k;
        steps->entries += steps->count[k] - 1;
        steps->squares += (double)steps->count[k] * steps->count[k] - 1;
    }
    for (int32_t k = 0; k < by_row->cols; k++)
        steps->step[steps->order[k]] = k;
}

/* Among all rows or, with `taken`, among those of its singletons. */
static bool has_long_row(const cs_pattern *by_row, const cs_peeling *taken, int32_t long_row) {
    for (int32_t row = 0; row < by_row->rows; row++)
        if (cs_pattern_length(by_row, row) >= long_row && (!taken || taken->singleton[row] >= 0))
            return true;
    return false;
}

cs_status cs_eliminate_singletons_first(const cs_two_way *pattern, cs_order_method method,
                                        const int32_t *given, int32_t long_row, cs_workers *workers,
                                        cs_singletons *singletons, cs_elimination *out, cs_error *err) {
    const cs_pattern *by_row = &pattern->by_row;
    cs_peeling self = {0};
    cs_pattern rest = {0};
    cs_status status;
    const bool promising = has_long_row(by_row, NULL, long_row);
    if (promising)
        CS_TRY(cs_peeling_create(by_row, NULL, &self, err));
    if (!promising || !has_long_row(by_row, &self, long_row)) {
        *singletons = (cs_singletons){0};
        CS_TRY(cs_elimination_create(by_row, &pattern->by_column, method, given, workers, out, err));
    } else {
        *singletons = self.singletons;
        CS_TRY(empty_taken_rows(by_row, &self, &rest, err));
        CS_TRY(cs_elimination_create(&rest, NULL, method, given, workers, out, err));
        move_singletons_first(by_row, &self, out);
    }
done:
    cs_pattern_free(&rest);
    cs_peeling_free(&self);
    return status;
}
