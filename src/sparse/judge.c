/* Two kinds of evidence clear an answer.
 *
 * The forward bound: a solve or a correction d errs by eps κ ‖d‖, and in least squares by eps κ² times d's
 * residual besides (Björck, BIT 7, 1967). Residuals are exact enough to add nothing (Demmel, Hida, Riedy and
 * Li, TOMS 35(4), 2009), so each correction replaces the bound by its own.
 *
 * The semi-normal equations err by eps κ² ‖d‖ instead, and the residual adds only eps κ times its size.
 *
 * Factors that are not backward stable err by their measured contraction instead of eps κ, if that is more.
 *
 * The componentwise backward error (Oettli and Prager, Numer. Math. 6, 1964), which alone notices unknowns
 * far below the largest. Correcting every equation stirs up new rounding errors at the size of the largest.
 * So once the bound is met, only the unmet equations are corrected, and each round reaches 1 / (eps κ)
 * deeper. */
#include "sparse/judge.h"

#include <float.h>

#include "backend/vector_math.h"

/* In units of eps. */
#define GOOD_BACKWARD_ERROR (2 * CS_MET)
#define GOOD_LEAST_SQUARES_ERROR 16
#define MOST_ASYMMETRY 4
/* The most that the answer may change, relatively, when such an asymmetry is evened out. */
#define MOST_EVENING_ERROR (CS_TOLERATED_ERROR / 10)
/* One correction leaves (eps κ²)², which is at most this many times a QR's eps κ. */
#define MOST_SEMI_NORMAL_LOSS 8
/* With eps κ above this, corrections need not converge and the bound says nothing. */
#define MOST_CONTRACTION 0.25
/* Unknowns this many bits below the largest still get all their digits. One correction reaches about as far.
 */
enum { SINGLE_DEPTH = 18, DOUBLE_DEPTH = 26 };
/* Enough to cross the range of a double at 8 digits a round. */
enum { MOST_CORRECTIONS = 40, MOST_SETBACKS = 2 };

static int spread_of(const cs_item *item, cs_half half) {
    return item->most[half] - item->least[half];
}

static bool is_least_squares(const cs_trial *trial) {
    return !trial->square && trial->answer == CS_BY_COLUMN;
}

/* An unknown may be neglected only if it is small in the scaled units, the caller's, and any between. The
 * shortest solution is not scaled, but the weights of the rows are its units all the same. */
static int units_of(const cs_trial *trial, const cs_item *item) {
    return spread_of(item, trial->answer) + (trial->answer == CS_BY_ROW ? item->weights : 0);
}

/* A bound below this share of the answer earns no correction. For a square matrix that turns on κ alone, so
 * all its solves are treated alike and stay linear, as shift-invert needs. */
static double good_error(const cs_trial *trial) {
    const double root = cbrt(cs_dtype_eps(trial->dtype));
    return root * root;
}

/* In the caller's units, the bound lays the whole error on the unknown with the largest scale. That is seldom
 * so, and is not worth a second correction while it stays within this factor of a good error. */
static double slack_of(const cs_trial *trial, const cs_case *self) {
    return self->corrections == 0 ? 1 : cs_dtype_is_single(trial->dtype) ? 2 : 16;
}

static double condition_of(const cs_trial *trial, const cs_item *item) {
    const double eps = cs_dtype_eps(trial->dtype);
    return 1 / fmax(fmin(item->smallest, 1), eps * eps);
}

/* What stands for κ in the error of a solve. */
static double magnification_of(const cs_trial *trial, const cs_item *item) {
    return fmax(condition_of(trial, item), fmin(item->contraction, 1) / cs_dtype_eps(trial->dtype));
}

bool cs_judge_allows_semi_normal(cs_dtype dtype, double smallest) {
    return MOST_SEMI_NORMAL_LOSS * smallest * smallest * smallest >= cs_dtype_eps(dtype);
}

bool cs_judge_expects_correction(const cs_trial *trial, const cs_item *item) {
    const double kappa = magnification_of(trial, item);
    if (trial->semi_normal)
        return kappa * kappa > GOOD_LEAST_SQUARES_ERROR;
    return cs_dtype_eps(trial->dtype) * kappa > good_error(trial);
}

bool cs_judge_evens_out(const cs_factors *factors) {
    bool uneven = false;
    for (const cs_item *item = factors->known; item < factors->known + factors->items; item++) {
        if (!(item->asymmetry <= fmin(MOST_ASYMMETRY * DBL_EPSILON, MOST_EVENING_ERROR * item->smallest)))
            return false;
        uneven |= item->asymmetry > 0;
    }
    return uneven && factors->hermitian && !cs_dtype_is_single(factors->dtype);
}

void cs_judge_open(const cs_trial *trial, cs_item item, cs_case *out, cs_gauges *gauges) {
    *out = (cs_case){.item = item, .next = CS_CORRECT_ALL, .previous = INFINITY, .sensitivity = NAN};
    const int depth = units_of(trial, &item) + spread_of(&item, !trial->answer);
    const double floor = ldexp(1, -depth - (cs_dtype_is_single(trial->dtype) ? SINGLE_DEPTH : DOUBLE_DEPTH));
    *gauges = (cs_gauges){.floor = {floor, trial->square ? floor : floor * fmin(item.smallest, 1)}};
}

void cs_judge_reopen(cs_case *self) {
    self->next = CS_CORRECT_ALL;
    self->previous = INFINITY;
    self->setbacks = 0;
}

/* The error that a solve with relative errors of 1 would leave in the answer. */
typedef struct {
    double step;  /* from the last solve, which a correction removes */
    double limit; /* what stays until the trial turns joint */
} growth;

/* `step` is by half. */
static growth growth_of(const cs_trial *trial, const cs_gauges *gauges, const double *step, double kappa) {
    const double squared = trial->semi_normal ? kappa : 1, spared = kappa / squared;
    growth found = {kappa * step[trial->answer] * (trial->answer == CS_BY_COLUMN ? squared : 1), 0};
    if (is_least_squares(trial) && trial->joint)
        found.step += kappa * (spared * step[CS_BY_ROW]);
    else if (is_least_squares(trial))
        found.limit = kappa * (spared * gauges->residual[CS_BY_ROW]);
    else if (trial->joint)
        found.step += step[CS_BY_COLUMN];
    else if (!trial->square)
        found.limit = spared * gauges->size[CS_BY_ROW];
    return found;
}

/* The error that relative changes of 1 in the data could cause, which is that of a first solve with Q. */
static double sensitivity_of(cs_trial trial, const cs_gauges *gauges, double kappa) {
    trial.semi_normal = false;
    const growth found = growth_of(&trial, gauges, gauges->size, kappa);
    return found.step + found.limit;
}

static void measure(const cs_trial *trial, const cs_gauges *gauges, cs_case *self) {
    const int largest = (int)gauges->answer_exponent - CS_EXPONENT_BIAS;
    const double negligible = CS_NEGLIGIBLE_ANSWER * gauges->b;
    self->size = cs_worse(gauges->answer, negligible);
    self->size_unscaled = cs_worse(ldexp(1, largest - self->item.most[trial->answer]),
                                   ldexp(negligible, -spread_of(&self->item, trial->answer)));
    self->backward_error = gauges->backward_error;
    const bool overflows =
        largest + cs_centre(gauges, trial->dtype) >= (cs_dtype_is_single(trial->dtype) ? 128 : 1024);
    self->error = overflows || !isfinite(self->size) ? NAN : 0;
}

/* Phrased so that NaN gains nothing. */
static bool gains(cs_case *self, double now) {
    const bool gaining = now < self->previous / 2;
    self->previous = fmin(self->previous, now);
    return gaining;
}

/* After a correction of every equation, or the first solve. */
static cs_correcting after_all(const cs_trial *trial, const cs_gauges *gauges, cs_case *self) {
    const double eps = cs_dtype_eps(trial->dtype), good = good_error(trial);
    const double kappa = condition_of(trial, &self->item);
    const growth found = growth_of(trial, gauges, gauges->step, magnification_of(trial, &self->item));
    if (isnan(self->sensitivity))
        self->sensitivity = sensitivity_of(*trial, gauges, kappa);
    self->bound = eps * (found.step + found.limit);
    self->step = gauges->step[trial->answer] / self->size;

    const bool plain_fit = is_least_squares(trial) && !trial->joint;
    const double good_bound = good * fmin(self->size, slack_of(trial, self) * self->size_unscaled);
    const double good_everywhere =
        good * ldexp(self->size, -units_of(trial, &self->item) - cs_depth_of_b(gauges, trial->dtype));
    const bool met = self->backward_error <= GOOD_BACKWARD_ERROR * eps;
    const bool gaining = gains(self, found.step);
    /* A fit that meets its equations is exact for nearby data. A solution that does need not be the shortest.
     */
    self->wants_joint = eps * found.limit > (plain_fit && met ? good_bound : good_everywhere / 2);
    if (self->wants_joint)
        return CS_CORRECT_ALL;
    /* A fit should be as good as a corrected QR's, and any other answer as good as a plain one's. */
    const double usual = plain_fit ? GOOD_LEAST_SQUARES_ERROR : fmax(GOOD_LEAST_SQUARES_ERROR, kappa);
    const bool rough = (plain_fit || (trial->semi_normal && !trial->joint)) &&
                       found.step > fmax(usual * self->size, found.limit);
    if (gaining && (rough || eps * found.step > good_bound))
        return CS_CORRECT_ALL;
    if (is_least_squares(trial) && self->bound <= good_everywhere && eps * kappa <= MOST_CONTRACTION) {
        self->backward_error = met ? self->backward_error : 0;
        return CS_CORRECT_NONE;
    }
    if (met)
        return CS_CORRECT_NONE;
    if (self->corrections == 0)
        return CS_CORRECT_ALL;
    self->wants_joint = plain_fit;
    self->previous = INFINITY;
    return CS_CORRECT_UNMET;
}

static cs_correcting after_unmet(const cs_trial *trial, const cs_gauges *gauges, cs_case *self) {
    self->bound += gauges->step[trial->answer];
    if (self->backward_error <= GOOD_BACKWARD_ERROR * cs_dtype_eps(trial->dtype))
        return CS_CORRECT_NONE;
    self->setbacks += !gains(self, gauges->residual[CS_BY_ROW] + gauges->residual[CS_BY_COLUMN]);
    return self->setbacks > MOST_SETBACKS ? CS_CORRECT_NONE : CS_CORRECT_UNMET;
}

static double relative_bound(const cs_trial *trial, const cs_case *self) {
    const double eps = cs_dtype_eps(trial->dtype);
    const double bound = trial->rounded ? cs_worse(self->bound, eps * self->sensitivity) : self->bound;
    if (bound == 0)
        return 0;
    const bool contracts =
        eps <= MOST_CONTRACTION * self->item.smallest && self->item.contraction <= MOST_CONTRACTION;
    return contracts && bound == bound ? bound / self->size_unscaled : INFINITY;
}

void cs_judge_weigh(const cs_trial *trial, const cs_gauges *gauges, cs_case *self) {
    measure(trial, gauges, self);
    self->next = (self->next == CS_CORRECT_ALL ? after_all : after_unmet)(trial, gauges, self);
    if (!isfinite(self->size) || ++self->corrections > MOST_CORRECTIONS) {
        self->next = CS_CORRECT_NONE;
        self->wants_joint = false;
    }
    self->error += relative_bound(trial, self);
}

static bool is_backward_stable(const cs_trial *trial, const cs_case *self) {
    return self->backward_error <= CS_TOLERATED_BACKWARD_ERROR * cs_dtype_eps(trial->dtype);
}

bool cs_judge_clears(const cs_trial *trial, const cs_case *self) {
    return self->error <= CS_TOLERATED_ERROR && is_backward_stable(trial, self);
}

bool cs_judge_wants_probe(const cs_trial *trial, const cs_case *self) {
    return self->error > CS_TOLERATED_ERROR && is_backward_stable(trial, self);
}

void cs_judge_hear_probe(const cs_trial *trial, const cs_case *probe, cs_case *self) {
    if (!cs_judge_wants_probe(trial, self) || !is_backward_stable(trial, probe))
        return;
    const double rounding = fmax(self->backward_error, GOOD_BACKWARD_ERROR * cs_dtype_eps(trial->dtype));
    const double effect = cs_worse(probe->size / self->size, probe->size_unscaled / self->size_unscaled);
    self->error = fmin(self->error, rounding * effect);
}
