/* How the conditioning of dense factors is tested, and when an item is in trouble. The pipeline and the fused
 * kernels share it.
 *
 * A screen clears nearly every good matrix, with a look at the pivots and a solve with a fixed Gaussian
 * vector. (A vector of signs would miss half of all nearly equal rows, and any fixed vector misses some
 * matrices, which is what the pivots are for.) Single precision has no room for the margin that one solve
 * needs, and adds an adjoint solve, which nearly finds the norm of an inverse that is large. The other
 * matrices get the 1-norm estimator of Hager and Higham (ACM TOMS 14(4), 1988), with a fixed two rounds, so
 * that it needs no word from the host and an item's estimate does not depend on its neighbours. */
#ifndef CS_BACKEND_DENSE_VERDICT_H
#define CS_BACKEND_DENSE_VERDICT_H

#include "backend/dense_math.h"

typedef enum {
    CS_SKIP_CONDITION,
    CS_SCREEN_CONDITION,   /* estimate it only where the screen raises doubt */
    CS_ESTIMATE_CONDITION, /* estimate it for every item, and list every item */
} cs_condition_check;

/* Growth beyond this adds more error than rounding the data does. Random matrices stay below 1. */
#define CS_MOST_GROWTH 32
/* Pivots within this factor of U's largest entry rule out rows or columns in very different units. */
#define CS_EVEN_PIVOTS 4096

typedef struct {
    int screens, tests; /* how many solves make the screen, and how many there are with the estimator's */
    bool orphans;       /* the factors were given, without the norms of their matrices */
    double eps;         /* of the arithmetic that made the factors */
    double clear;       /* what the screen's measure must stay below */
    double spread;      /* and the spread of the pivots */
    double rough;       /* beyond this condition number, fewer than a third of the digits are sure */
} cs_standard;

static inline cs_standard cs_standard_of(cs_condition_check check, cs_dtype dtype, int64_t n, bool orphans) {
    const bool single = cs_dtype_is_single(dtype);
    const double eps = cs_dtype_eps(dtype);
    /* The Gaussian vector may be nearly orthogonal to a null vector. The adjoint solve falls short by about
     * sqrt(n) / 4 where the inverse has many large singular values. */
    const double margin = single ? fmax(16, sqrt((double)n) / 2) : 1e5;
    const int screens = check != CS_SCREEN_CONDITION || (single && orphans) ? 0 : single ? 2 : 1;
    const int tests = check == CS_SKIP_CONDITION ? 0 : screens == 1 ? 7 : 6;
    const cs_standard standard = {screens,       tests,          orphans, eps, 1 / (margin * eps),
                                  1 / sqrt(eps), cbrt(eps) / eps};
    return standard;
}

/* The vector of each solve in turn. A screen of two solves serves as the estimator's first two. */
CS_INLINE cs_test_vector cs_test_of(const cs_standard *standard, int test) {
    const int left = standard->tests - test;
    if (test == 0 && standard->screens > 0)
        return CS_GAUSSIAN;
    return left == 6 ? CS_UNIFORM : left == 1 ? CS_ALTERNATING : left % 2 ? CS_SIGNS : CS_PEAK_UNIT;
}

CS_INLINE cs_report cs_relative_report(const cs_report *report) {
    cs_report relative;
    for (int measure = 0; measure < CS_MEASURES; measure++)
        relative.value[measure] = cs_relative_measure(report, measure);
    return relative;
}

/* These take relative measures, and are phrased so that NaN is trouble. */
CS_INLINE bool cs_fails_screen(const cs_standard *standard, const double *value) {
    return !((standard->screens == 1 ? value[CS_PROBE] : value[CS_ESTIMATE]) < standard->clear) ||
           !(value[CS_PIVOT] < standard->spread) || !(value[CS_PEAK] <= CS_MOST_GROWTH);
}

CS_INLINE bool cs_is_suspect(const cs_standard *standard, const double *value) {
    return !(value[CS_ESTIMATE] <= standard->rough) && !(value[CS_PIVOT] <= CS_EVEN_PIVOTS);
}

/* Growth hides in the estimate for orphans. */
CS_INLINE bool cs_in_trouble(const cs_standard *standard, const double *value) {
    return (value[CS_NORM] * 0 + value[CS_PIVOT] * 0 != 0) ||
           !(value[CS_RHS_NORM] + value[CS_SOLUTION] >= 0) || value[CS_ZERO_PIVOT] != 0 ||
           !(value[CS_PEAK] <= CS_MOST_GROWTH) || !(value[CS_ESTIMATE] * standard->eps <= 1) ||
           cs_is_suspect(standard, value) || (standard->orphans && !(value[CS_ESTIMATE] <= standard->rough));
}

#endif
