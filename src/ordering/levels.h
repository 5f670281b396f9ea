/* Separators from level structures (George and Liu, SIAM J. Numer. Anal. 15(5), 1978).
 *
 * The vertices at one distance from a corner separate the nearer from the farther, in the graph and in any
 * part of it. So a few searches serve a whole dissection, and a cut then costs no look at an edge. On
 * lattices these cuts are also the best known: they run diagonally. */
#ifndef CS_ORDERING_LEVELS_H
#define CS_ORDERING_LEVELS_H

#include "ordering/refine.h"

enum { CS_MOST_CORNERS = 8 };

/* By corner and column: twice the distance, less one for a vertex with no neighbour farther out, which no
 * separator needs. */
typedef struct {
    int32_t *by_column[CS_MOST_CORNERS];
    int corners;
    const int32_t *weight; /* by column, or NULL for ones */
    /* What to expect of a region's cut. */
    int32_t above[2]; /* the lengths of its parent's and grandparent's */
    float exponent;   /* 1/2 in a plane, and 2/3 in a solid */
} cs_levels;

/* Fills the graph's columns of `levels`, which comes with all its arrays and leaves with the useful ones.
 * Then cuts the graph by them. */
cs_status cs_levels_survey(const cs_graph *graph, const int32_t *column, cs_levels *levels, cs_cut *cut,
                           cs_hand *hand, cs_error *err);

/* The best cut of these columns at one level, which may have an empty side. Fills all but `cut->separator`.
 */
cs_status cs_levels_cut(const cs_levels *levels, const int32_t *column, int32_t count, cs_cut *cut,
                        cs_hand *hand, cs_error *err);

/* Whether a cut of `count` columns is as short as those above it promise. It is not where the levels lack a
 * direction. */
bool cs_levels_credit(const cs_levels *levels, const cs_cut *cut, int32_t count);

/* The levels for the sides of a cut. */
static inline cs_levels cs_levels_below(const cs_levels *levels, const cs_cut *cut) {
    cs_levels below = *levels;
    below.above[0] = cut->length;
    below.above[1] = levels->above[0];
    return below;
}

#endif
