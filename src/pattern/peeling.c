/* Growth is bounded by substituting with magnitudes, which nothing can cancel. Going forward gives the column
 * sums of |T⁻¹[I B]|, and coming back its row sums. The 2-norm is within their geometric mean. */
#include "pattern/peeling.h"

#include "backend/sums.h"
#include "base/alloc.h"
#include "base/integer.h"

/* The rows that are left in a column, and their entries there, each joined by XOR so that the last remains.
 */
typedef struct {
    int64_t entry;
    int32_t row;
} survivor;

typedef struct {
    const cs_pattern *pattern;
    const cs_peeling_values *values;
    cs_peeling *out;
    survivor *left;
    /* With values. */
    double *size;   /* by entry: its magnitude over its row's norm */
    double *load;   /* by column: 1, plus its entries in the rows taken, times their growth */
    double *growth; /* by singleton */
} search;

static void measure_rows(const search *self) {
    const cs_pattern *pattern = self->pattern;
    const cs_dtype dtype = self->values->dtype;
    const char *data = self->values->data;
    for (int32_t row = 0; row < pattern->rows; row++) {
        cs_squares sum = {0};
        for (int64_t entry = pattern->start[row]; entry < pattern->start[row + 1]; entry++) {
            self->size[entry] = cs_magnitude(dtype, cs_load(dtype, data + entry * cs_dtype_size(dtype)));
            cs_squares_add(&sum, self->size[entry]);
        }
        const double norm = cs_squares_root(sum);
        for (int64_t entry = pattern->start[row]; entry < pattern->start[row + 1]; entry++)
            self->size[entry] = norm > 0 && isfinite(norm) ? self->size[entry] / norm : 0;
    }
    for (int32_t col = 0; col < pattern->cols; col++)
        self->load[col] = 1;
}

/* Adds a row to its columns, or with a `change` of -1 takes it away. */
static void count_row(const search *self, int32_t row, int32_t change) {
    for (int64_t entry = self->pattern->start[row]; entry < self->pattern->start[row + 1]; entry++) {
        const int32_t col = self->pattern->index[entry];
        self->out->degree[col] += change;
        self->left[col].entry ^= entry;
        self->left[col].row ^= row;
    }
}

/* Offers a column of one entry to that entry's row. Returns the singletons so far. */
static int32_t offer(const search *self, int32_t col, int32_t count) {
    cs_peeling *out = self->out;
    const int32_t row = self->left[col].row, own = out->singleton[row] < 0 ? count : out->singleton[row];
    if (self->values) {
        const double size = self->size[self->left[col].entry];
        if (!(self->load[col] < size * (own < count ? self->growth[own] : self->values->most_growth)))
            return count;
        self->growth[own] = self->load[col] / size;
    } else if (own < count) {
        return count;
    }
    out->singleton[row] = own;
    out->row[own] = row;
    out->column[own] = col;
    return count + (own == count);
}

static void peel(const search *self) {
    const cs_pattern *pattern = self->pattern;
    cs_peeling *out = self->out;
    for (int32_t row = 0; row < pattern->rows; row++) {
        out->singleton[row] = -1;
        count_row(self, row, 1);
    }
    while (out->singletons.rounds < CS_MOST_ROUNDS - (self->values != NULL)) {
        const int32_t first = cs_peeling_count(out);
        int32_t count = first;
        for (int32_t col = 0; col < pattern->cols; col++)
            if (out->degree[col] == 1)
                count = offer(self, col, count);
        if (count == first)
            return;
        out->singletons.start[++out->singletons.rounds] = count;
        for (int32_t k = first; k < count; k++) {
            const int32_t row = out->row[k];
            count_row(self, row, -1);
            for (int64_t entry = pattern->start[row]; self->values && entry < pattern->start[row + 1];
                 entry++)
                self->load[pattern->index[entry]] += self->size[entry] * self->growth[k];
        }
    }
}

/* The row sums take the place of the loads. */
static double bound_growth(const search *self) {
    const cs_pattern *pattern = self->pattern;
    const cs_peeling *out = self->out;
    double *row_sum = self->load, most_in_column = 0, most_in_row = 0;
    for (int32_t col = 0; col < pattern->cols; col++) {
        const bool used = out->degree[col] > 0;
        most_in_column = cs_worse(most_in_column, used ? self->load[col] : 0);
        row_sum[col] = used;
    }
    for (int32_t k = cs_peeling_count(out) - 1; k >= 0; k--) {
        double sum = 1, pivot = 0;
        for (int64_t entry = pattern->start[out->row[k]]; entry < pattern->start[out->row[k] + 1]; entry++) {
            sum += self->size[entry] * row_sum[pattern->index[entry]];
            pivot = pattern->index[entry] == out->column[k] ? self->size[entry] : pivot;
        }
        row_sum[out->column[k]] = sum / pivot;
        most_in_row = cs_worse(most_in_row, sum / pivot);
        most_in_column = cs_worse(most_in_column, self->growth[k]);
    }
    return sqrt(most_in_column * most_in_row);
}

cs_status cs_peeling_create(const cs_pattern *pattern, const cs_peeling_values *values, cs_peeling *out,
                            cs_error *err) {
    const int64_t most = cs_min(pattern->rows, pattern->cols);
    search self = {.pattern = pattern, .values = values, .out = out};
    cs_status status;
    *out = (cs_peeling){0};
    CS_TRY(CS_NEW(out->row, most, err));
    CS_TRY(CS_NEW(out->column, most, err));
    CS_TRY(CS_NEW(out->singleton, pattern->rows, err));
    CS_TRY(CS_NEW_ZEROED(out->degree, pattern->cols, err));
    CS_TRY(CS_NEW_ZEROED(self.left, pattern->cols, err));
    if (values) {
        CS_TRY(CS_NEW(self.size, cs_pattern_entries(pattern), err));
        CS_TRY(CS_NEW(self.load, pattern->cols, err));
        CS_TRY(CS_NEW(self.growth, most, err));
        measure_rows(&self);
    }
    peel(&self);
    if (values)
        out->growth = bound_growth(&self);
done:
    cs_free(self.left);
    cs_free(self.size);
    cs_free(self.load);
    cs_free(self.growth);
    return status;
}

void cs_peeling_free(cs_peeling *peeling) {
    cs_free(peeling->row);
    cs_free(peeling->column);
    cs_free(peeling->singleton);
    cs_free(peeling->degree);
}
