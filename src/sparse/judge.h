/* The judge: from what the device measured of one vector, whether its answer is right, and if not, what to
 * try. It holds all the thresholds, and touches no device. docs/accuracy.md gives the reasoning. */
#ifndef CS_SPARSE_JUDGE_H
#define CS_SPARSE_JUDGE_H

#include "sparse/factors.h"

/* A relative error above this makes an answer wrong. */
#define CS_TOLERATED_ERROR 1e-4
/* In units of eps: a componentwise backward error above this makes it wrong too. */
#define CS_TOLERATED_BACKWARD_ERROR 45

/* What is the same for all vectors of a group. */
typedef struct {
    cs_dtype dtype;
    bool square, semi_normal;
    cs_half answer; /* b is given by the other half */
    bool joint;     /* both halves are refined, and not the answer alone */
    bool rounded;   /* M or b is not the caller's own, but within rounding of it */
} cs_trial;

/* One vector's record. Start it with cs_judge_open. */
typedef struct {
    cs_item item;
    cs_correcting next;
    bool wants_joint;
    int corrections, setbacks;
    double previous; /* what the last correction was to reduce */

    /* In the scaled variables. */
    double bound;               /* on the error of the answer */
    double sensitivity;         /* the error that relative changes of 1 in the data could cause */
    double size, size_unscaled; /* of the answer; the second is in units of its largest scale */
    double step;                /* the last correction of every equation, over `size` */

    double backward_error; /* 0 where the bound makes it needless */
    double error;          /* relative, in the caller's units; NaN if the answer overflows */
} cs_case;

/* Whether corrections make the semi-normal equations as accurate as a solve with Q, in one round or two. */
bool cs_judge_allows_semi_normal(cs_dtype dtype, double smallest);

/* Whether the first solution is sure to need a correction, so that there is no point in weighing it. */
bool cs_judge_expects_correction(const cs_trial *trial, const cs_item *item);

/* Whether that correction should aim at (M + Mᴴ) / 2, because M is Hermitian but for rounding. M's own
 * inverse has κ times its asymmetry, which costs Lanczos iterations as many digits. The answer is still
 * weighed against M. */
bool cs_judge_evens_out(const cs_factors *factors);

/* Also sets the floors of `gauges`, which are otherwise zeroed. */
void cs_judge_open(const cs_trial *trial, cs_item item, cs_case *out, cs_gauges *gauges);

/* After a solve or a correction, and then a residual: updates a case that is not finished. */
void cs_judge_weigh(const cs_trial *trial, const cs_gauges *gauges, cs_case *self);

/* Once the trial has turned joint: starts over with a case that is not finished. */
void cs_judge_reopen(cs_case *self);

bool cs_judge_clears(const cs_trial *trial, const cs_case *self);

/* Whether the answer is exact for data within rounding of the caller's, yet cannot be shown to be right. Then
 * only the effect of such rounding can tell. */
bool cs_judge_wants_probe(const cs_trial *trial, const cs_case *self);

/* `probe` is the finished case for a right-hand side that stands for relative changes of 1 in the data. */
void cs_judge_hear_probe(const cs_trial *trial, const cs_case *probe, cs_case *self);

#endif
