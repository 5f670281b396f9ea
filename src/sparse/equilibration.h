/* Scales for the matrices that one sweep fails, found on the host from the logarithms of their entries. */
#ifndef CS_SPARSE_EQUILIBRATION_H
#define CS_SPARSE_EQUILIBRATION_H

#include "pattern/pattern.h"

/* Each leaves the columns with unit norm, to the nearest power of two. */
typedef enum {
    CS_SCALE_COLUMNS, /* and nothing else */
    CS_SCALE_ROWS,    /* the rows first, which undoes weights exactly */
    CS_SCALE_UNITS,   /* whatever units the rows and the columns are both in */
    CS_SCALE_SQUARE,  /* a square matrix, so that large entries form a diagonal */
} cs_equilibration;

/* `logs` is as in matching.h. Entry (i, j) is to be multiplied by 2^(row_exponents[i] + column_exponents[j]).
 */
cs_status cs_equilibrate(const cs_pattern *pattern, const double *logs, cs_equilibration kind,
                         cs_workers *workers, int32_t *row_exponents, int32_t *column_exponents,
                         cs_error *err);

#endif
