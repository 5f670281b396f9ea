#include "pattern/symmetry.h"

#include <math.h>
#include <stdatomic.h>

#include "backend/element.h"
#include "base/alloc.h"
#include "base/ranges.h"

#define NONE INT64_MAX

typedef struct {
    const cs_pattern *pattern;
    const char *values;
    cs_dtype dtype;
    double tolerance;
    double *roots; /* by row: the square root of its largest entry */
    _Atomic int64_t unsymmetric, unhermitian, unpaired, zero, not_positive;
} surveyor;

static void lower_to(_Atomic int64_t *first, int64_t place) {
    int64_t seen = *first;
    while (place < seen && !atomic_compare_exchange_weak(first, &seen, place))
        continue;
}

static cs_element value_at(const surveyor *self, int64_t entry) {
    return entry < 0 ? cs_make_element(0, 0)
                     : cs_load(self->dtype, self->values + entry * cs_dtype_size(self->dtype));
}

static double size_of(double re, double im) {
    return fabs(re) > fabs(im) ? fabs(re) : fabs(im);
}

/* Or -1. */
static int64_t find_entry(const cs_pattern *pattern, int64_t row, int64_t col) {
    int64_t low = pattern->start[row], count = pattern->start[row + 1] - low;
    for (; count > 1; count -= count / 2)
        low += pattern->index[low + count / 2] <= col ? count / 2 : 0;
    return count > 0 && pattern->index[low] == col ? low : -1;
}

static cs_status measure_rows(void *arg, int64_t first, int64_t last, cs_error *err) {
    surveyor *self = arg;
    const cs_pattern *pattern = self->pattern;
    for (int64_t row = first; row < last; row++) {
        double peak = 0;
        for (int64_t entry = pattern->start[row]; entry < pattern->start[row + 1]; entry++) {
            const cs_element value = value_at(self, entry);
            peak = size_of(peak, size_of(value.re, value.im));
        }
        self->roots[row] = sqrt(peak);
        const cs_element diagonal = value_at(self, find_entry(pattern, row, row));
        if (diagonal.re == 0 && diagonal.im == 0)
            lower_to(&self->zero, row);
        if (!(diagonal.re > 0))
            lower_to(&self->not_positive, row);
    }
    return CS_OK;
}

static cs_status compare_rows(void *arg, int64_t first, int64_t last, cs_error *err) {
    surveyor *self = arg;
    const cs_pattern *pattern = self->pattern;
    int64_t unpaired = 0;
    for (int64_t row = first; row < last; row++) {
        if (cs_max(self->unsymmetric, self->unhermitian) < pattern->start[row])
            break;
        for (int64_t entry = pattern->start[row]; entry < pattern->start[row + 1]; entry++) {
            const int64_t col = pattern->index[entry], image = find_entry(pattern, col, row);
            const cs_element own = value_at(self, entry), other = value_at(self, image);
            const double allowed = self->tolerance * self->roots[row] * self->roots[col];
            unpaired += image < 0;
            if (size_of(own.re - other.re, own.im - other.im) > allowed)
                lower_to(&self->unsymmetric, entry);
            if (size_of(own.re - other.re, own.im + other.im) > allowed)
                lower_to(&self->unhermitian, entry);
        }
    }
    self->unpaired += unpaired;
    return CS_OK;
}

static int64_t reported(int64_t first) {
    return first == NONE ? -1 : first;
}

cs_status cs_survey_symmetry(const cs_pattern *pattern, const void *values, cs_dtype dtype, double tolerance,
                             cs_workers *workers, cs_survey *out, cs_error *err) {
    surveyor self = {pattern, values, dtype, tolerance, NULL, NONE, NONE, 0, NONE, NONE};
    const int64_t rows = pattern->rows, grain = cs_grain(rows, cs_pattern_entries(pattern));
    cs_status status;
    CS_TRY(CS_NEW(self.roots, rows, err));
    CS_TRY(cs_for_ranges(workers, rows, grain, measure_rows, &self, err));
    CS_TRY(cs_for_ranges(workers, rows, grain, compare_rows, &self, err));
    *out = (cs_survey){reported(self.unsymmetric), reported(self.unhermitian), self.unpaired,
                       reported(self.zero), reported(self.not_positive)};
done:
    cs_free(self.roots);
    return status;
}
