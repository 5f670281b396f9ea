/* Norms cannot see through units on both sides, since a line's norm is that of its one largest entry. A
 * least-squares fit to the logarithms can (Curtis and Reid, J. Inst. Math. Appl. 10, 1972), but entries that
 * are truly tiny mislead it. So a square matrix is scaled from both starts, and keeps the better. */
#include "sparse/equilibration.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "pattern/matching.h"

/* What remains after so many steps of the fit, or sweeps, varies slowly over the matrix and does no harm. */
enum { MOST_FIT_STEPS = 200, MOST_SWEEPS = 100 };
/* In bits: either stops once no line is further off than this. */
#define SETTLED 0.02

/* Arrays "by line" have the rows and then the columns. */
typedef struct {
    const cs_pattern *pattern;
    const double *logs;
    cs_workers *workers;
    int64_t lines;
    double *scales;     /* by line: logarithms */
    double *scratch[4]; /* by line */
    cs_error *err;
} balancer;

/* Runs the statement for every nonzero `entry`, which lies in lines `row` and `col`. */
#define FOR_ENTRIES(self, statement)                                                                        \
    for (int64_t row = 0; row < (self)->pattern->rows; row++)                                               \
        for (int64_t entry = (self)->pattern->start[row]; entry < (self)->pattern->start[row + 1]; entry++) \
            if (!isinf((self)->logs[entry])) {                                                              \
                const int64_t col = (int64_t)(self)->pattern->rows + (self)->pattern->index[entry];         \
                statement;                                                                                  \
            }
#define SCALED_LOG(self) ((self)->logs[entry] + (self)->scales[row] + (self)->scales[col])

static void fill(double *values, int64_t count, double value) {
    for (int64_t k = 0; k < count; k++)
        values[k] = value;
}

static void normalize(const balancer *self, bool rows) {
    double *peak = self->scratch[0], *sum = self->scratch[1];
    fill(peak, self->lines, -INFINITY);
    fill(sum, self->lines, 0);
    FOR_ENTRIES(self, peak[rows ? row : col] = fmax(peak[rows ? row : col], SCALED_LOG(self)))
    FOR_ENTRIES(self, sum[rows ? row : col] += exp2(2 * (SCALED_LOG(self) - peak[rows ? row : col])))
    for (int64_t line = 0; line < self->lines; line++)
        if (sum[line] > 0)
            self->scales[line] -= peak[line] + log2(sum[line]) / 2;
}

/* Minimizes the squares of the scaled logarithms, by conjugate gradients with a diagonal preconditioner. */
static cs_status fit_units(const balancer *self) {
    double *count = self->scratch[0], *residual = self->scratch[1], *direction = self->scratch[2];
    double *image = self->scratch[3], previous = 1;
    for (int k = 0; k < 3; k++)
        fill(self->scratch[k], self->lines, 0);
    FOR_ENTRIES(self, count[row]++; count[col]++; residual[row] -= SCALED_LOG(self);
                residual[col] -= SCALED_LOG(self))
    for (int step = 0; step < MOST_FIT_STEPS; step++) {
        double energy = 0, worst = 0, curvature = 0;
        for (int64_t line = 0; line < self->lines; line++) {
            image[line] = residual[line] / fmax(count[line], 1);
            energy += residual[line] * image[line];
            worst = fmax(worst, fabs(image[line]));
        }
        if (worst <= SETTLED)
            break;
        for (int64_t line = 0; line < self->lines; line++) {
            direction[line] = image[line] + energy / previous * direction[line];
            image[line] = 0;
        }
        FOR_ENTRIES(self, const double sum = direction[row] + direction[col]; image[row] += sum;
                    image[col] += sum; curvature += sum * sum)
        for (int64_t line = 0; line < self->lines; line++) {
            self->scales[line] += energy / curvature * direction[line];
            residual[line] -= energy / curvature * image[line];
        }
        previous = energy;
        CS_CHECK(cs_workers_poll(self->workers, self->err));
    }
    return CS_OK;
}

/* Sinkhorn and Knopp's iteration on the squares, from scales under which no entry is above 1. */
static cs_status sweep(const balancer *self, double *squares) {
    double *factor = self->scratch[0], *sum = self->scratch[1];
    fill(factor, self->lines, 1);
    FOR_ENTRIES(self, squares[entry] = exp2(2 * SCALED_LOG(self)))
    for (int pass = 0, settled = false; pass < 2 * MOST_SWEEPS && !settled; pass++) {
        fill(sum, self->lines, 0);
        if (pass % 2 == 0) {
            FOR_ENTRIES(self, sum[row] += squares[entry] * factor[col])
        } else {
            FOR_ENTRIES(self, sum[col] += squares[entry] * factor[row])
        }
        settled = pass > 0;
        for (int64_t line = 0; line < self->lines; line++) {
            if (sum[line] > 0) {
                settled &= fabs(sum[line] * factor[line] - 1) <= SETTLED;
                factor[line] = fmin(fmax(1 / sum[line], 0x1p-400), 0x1p400);
            }
        }
        CS_CHECK(cs_workers_poll(self->workers, self->err));
    }
    for (int64_t line = 0; line < self->lines; line++)
        self->scales[line] += log2(factor[line]) / 2;
    return CS_OK;
}

/* With unit columns, the scales with the larger product leave the larger determinant. */
static cs_status scale_square(balancer *self) {
    const int64_t n = self->pattern->rows;
    double *squares = NULL, *best = NULL, most = -INFINITY;
    int32_t *matching = NULL;
    cs_status status;
    CS_TRY(CS_NEW(squares, cs_pattern_entries(self->pattern), self->err));
    CS_TRY(CS_NEW_ZEROED(best, self->lines, self->err));
    CS_TRY(CS_NEW(matching, n, self->err));
    for (int fitted = 0; fitted < 2; fitted++) {
        fill(self->scales, self->lines, 0);
        if (fitted)
            CS_TRY(fit_units(self));
        CS_TRY(cs_match_heaviest(self->pattern, self->logs, self->workers, self->scales, self->scales + n,
                                 matching, self->err));
        CS_TRY(sweep(self, squares));
        normalize(self, false);
        double product = 0;
        for (int64_t line = 0; line < self->lines; line++)
            product += self->scales[line];
        if (product > most) {
            most = product;
            memcpy(best, self->scales, (size_t)self->lines * sizeof *best);
        }
    }
    memcpy(self->scales, best, (size_t)self->lines * sizeof *best);
done:
    cs_free(squares);
    cs_free(best);
    cs_free(matching);
    return status;
}

static void round_scales(double *scales, int64_t count, int32_t *out) {
    const double most = 1 << 14; /* past which nothing is finite */
    for (int64_t k = 0; k < count; k++)
        scales[k] = out[k] = (int32_t)lrint(fmin(fmax(scales[k], -most), most));
}

cs_status cs_equilibrate(const cs_pattern *pattern, const double *logs, cs_equilibration kind,
                         cs_workers *workers, int32_t *row_exponents, int32_t *column_exponents,
                         cs_error *err) {
    balancer self = {pattern, logs, workers, (int64_t)pattern->rows + pattern->cols, .err = err};
    cs_status status;
    CS_TRY(CS_NEW_ZEROED(self.scales, 5 * self.lines, err));
    for (int k = 0; k < 4; k++)
        self.scratch[k] = self.scales + (k + 1) * self.lines;
    if (kind == CS_SCALE_SQUARE)
        CS_TRY(scale_square(&self));
    if (kind == CS_SCALE_UNITS)
        CS_TRY(fit_units(&self));
    if (kind == CS_SCALE_ROWS || kind == CS_SCALE_UNITS)
        normalize(&self, true);
    round_scales(self.scales, pattern->rows, row_exponents);
    normalize(&self, false);
    round_scales(self.scales + pattern->rows, pattern->cols, column_exponents);
done:
    cs_free(self.scales);
    return status;
}
