/* A coarse picture of the entries of R that are stored, in time linear in those of A. */
#ifndef CS_FRONTAL_PICTURE_H
#define CS_FRONTAL_PICTURE_H

#include "frontal/analysis.h"

enum { CS_MOST_PICTURE_SIDE = 64 };

/* Position p of n falls in square p * side / n. Bit j of lines[i] is set if R has an entry in square (i, j).
 * `side` is at least 1, and at most n and CS_MOST_PICTURE_SIDE. */
cs_status cs_draw_r(const cs_analysis *analysis, int side, uint64_t *lines, cs_error *err);

#endif
