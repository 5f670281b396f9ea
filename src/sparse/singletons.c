#include "sparse/singletons.h"

#include <string.h>

#include "base/alloc.h"
#include "base/integer.h"

/* Damping undoes singletons, and then needs an ordering of its own. So they are used only if they take away a
 * row of at least this length, whose fill would cost milliseconds. */
enum { LONG_ROW = 256 };

typedef struct {
    const cs_two_way *pattern;
    int32_t *degree;       /* by column: its rows that are not yet taken */
    bool *taken;           /* by row */
    int32_t *row, *column; /* by singleton */
    int32_t count, longest;
} peeling;

static void take_row(peeling *self, int32_t col) {
    const cs_pattern *by_column = &self->pattern->by_column;
    for (int64_t k = by_column->start[col]; k < by_column->start[col + 1]; k++) {
        const int32_t row = by_column->index[k];
        if (self->taken[row])
            continue;
        self->taken[row] = true;
        self->row[self->count] = row;
        self->column[self->count++] = col;
        self->longest = (int32_t)cs_max(self->longest, cs_pattern_length(&self->pattern->by_row, row));
    }
}

static void peel(peeling *self, cs_singletons *singletons) {
    const cs_pattern *by_row = &self->pattern->by_row;
    for (int32_t col = 0; col < by_row->cols; col++)
        self->degree[col] = cs_pattern_length(&self->pattern->by_column, col);
    while (singletons->rounds < CS_MOST_ROUNDS) {
        const int32_t first = self->count;
        for (int32_t col = 0; col < by_row->cols; col++)
            if (self->degree[col] == 1)
                take_row(self, col);
        if (self->count == first)
            return;
        singletons->start[++singletons->rounds] = self->count;
        for (int32_t k = first; k < self->count; k++)
            for (int64_t entry = by_row->start[self->row[k]]; entry < by_row->start[self->row[k] + 1];
                 entry++)
                self->degree[by_row->index[entry]]--;
    }
}

static cs_status empty_taken_rows(const peeling *self, cs_pattern *rest, cs_error *err) {
    const cs_pattern *by_row = &self->pattern->by_row;
    CS_CHECK(cs_pattern_create(rest, by_row->rows, by_row->cols, cs_pattern_entries(by_row), err));
    rest->start[0] = 0;
    for (int32_t row = 0; row < by_row->rows; row++) {
        const int32_t length = self->taken[row] ? 0 : cs_pattern_length(by_row, row);
        memcpy(rest->index + rest->start[row], by_row->index + by_row->start[row],
               (size_t)length * sizeof *rest->index);
        rest->start[row + 1] = rest->start[row] + length;
    }
    return CS_OK;
}

/* The singletons' columns are empty in the rest, so they are lone roots, and moving them keeps the postorder.
 */
static void move_singletons_first(const peeling *self, cs_elimination *steps) {
    const cs_pattern *by_row = &self->pattern->by_row;
    int32_t *moved = self->degree, next = by_row->cols;
    for (int32_t k = 0; k < self->count; k++)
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
    for (int32_t k = 0; k < self->count; k++) {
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

static bool has_long_row(const cs_pattern *by_row) {
    for (int32_t row = 0; row < by_row->rows; row++)
        if (cs_pattern_length(by_row, row) >= LONG_ROW)
            return true;
    return false;
}

cs_status cs_eliminate_singletons_first(const cs_two_way *pattern, cs_order_method method,
                                        const int32_t *given, cs_workers *workers, cs_singletons *singletons,
                                        cs_elimination *out, cs_error *err) {
    const cs_pattern *by_row = &pattern->by_row;
    peeling self = {.pattern = pattern};
    cs_pattern rest = {0};
    cs_status status;
    *singletons = (cs_singletons){0};
    if (has_long_row(by_row)) {
        CS_TRY(CS_NEW(self.degree, by_row->cols, err));
        CS_TRY(CS_NEW(self.row, by_row->cols, err));
        CS_TRY(CS_NEW(self.column, by_row->cols, err));
        CS_TRY(CS_NEW_ZEROED(self.taken, by_row->rows, err));
        peel(&self, singletons);
    }
    if (self.longest < LONG_ROW) {
        *singletons = (cs_singletons){0};
        CS_TRY(cs_elimination_create(by_row, &pattern->by_column, method, given, workers, out, err));
    } else {
        CS_TRY(empty_taken_rows(&self, &rest, err));
        CS_TRY(cs_elimination_create(&rest, NULL, method, given, workers, out, err));
        move_singletons_first(&self, out);
    }
done:
    cs_pattern_free(&rest);
    cs_free(self.degree);
    cs_free(self.row);
    cs_free(self.column);
    cs_free(self.taken);
    return status;
}
