/* The backend's `survey`: the symmetry and the diagonal of a square matrix with sorted rows.
 *
 * The work on one row is written here, so that the host and the kernel run the same code. */
#ifndef CS_BACKEND_SURVEY_H
#define CS_BACKEND_SURVEY_H

#include "backend/element.h"

/* "First" is in the order of the rows, and is CS_SURVEY_NONE where there is none. */
typedef struct {
    int64_t unsymmetric; /* the first entry that differs from its mirror image */
    int64_t unhermitian; /* the first that differs from the conjugate of that */
    int64_t unpaired; /* entries whose mirror image is not stored. Counted in full if either above is none */
    int64_t zero, not_positive; /* the first such row of the diagonal, the latter by its real part */
} cs_survey;

#define CS_SURVEY_NONE INT64_MAX
#define CS_EMPTY_SURVEY \
    { CS_SURVEY_NONE, CS_SURVEY_NONE, 0, CS_SURVEY_NONE, CS_SURVEY_NONE }

/* Two entries differ if they do so by more than `tolerance` times the geometric mean of their rows' largest
 * entries. There is at least one row. */
typedef struct cs_survey_args {
    int64_t rows;
    const int64_t *start;
    const int32_t *index;
    const char *values;
    cs_dtype dtype;
    int64_t value_bytes; /* of one */
    double tolerance;
    double *roots;    /* workspace, by row: the square root of its largest entry */
    cs_survey *found; /* starts as CS_EMPTY_SURVEY */
} cs_survey_args;

CS_INLINE double cs_survey_size(double re, double im) {
    return fabs(re) > fabs(im) ? fabs(re) : fabs(im);
}

/* Zero for the entry -1. */
CS_INLINE cs_element cs_survey_value(const cs_survey_args *args, int64_t entry) {
    return entry < 0 ? cs_make_element(0, 0) : cs_load(args->dtype, args->values + entry * args->value_bytes);
}

/* Or -1. */
CS_INLINE int64_t cs_survey_find(const cs_survey_args *args, int64_t row, int64_t col) {
    int64_t low = args->start[row], count = args->start[row + 1] - low;
    for (; count > 1; count -= count / 2)
        low += args->index[low + count / 2] <= col ? count / 2 : 0;
    return count > 0 && args->index[low] == col ? low : -1;
}

CS_INLINE void cs_survey_note(int64_t *first, bool holds, int64_t place) {
    if (holds && place < *first)
        *first = place;
}

/* Every row is measured before any is compared. `own` is what this thread has found. */
CS_INLINE void cs_survey_measure(const cs_survey_args *args, int64_t row, cs_survey *own) {
    double peak = 0;
    for (int64_t entry = args->start[row]; entry < args->start[row + 1]; entry++) {
        const cs_element value = cs_survey_value(args, entry);
        peak = cs_survey_size(peak, cs_survey_size(value.re, value.im));
    }
    args->roots[row] = sqrt(peak);
    const cs_element diagonal = cs_survey_value(args, cs_survey_find(args, row, row));
    cs_survey_note(&own->zero, diagonal.re == 0 && diagonal.im == 0, row);
    cs_survey_note(&own->not_positive, !(diagonal.re > 0), row);
}

CS_INLINE void cs_survey_compare(const cs_survey_args *args, int64_t row, cs_survey *own) {
    for (int64_t entry = args->start[row]; entry < args->start[row + 1]; entry++) {
        const int64_t col = args->index[entry], image = cs_survey_find(args, col, row);
        const cs_element value = cs_survey_value(args, entry), other = cs_survey_value(args, image);
        const double allowed = args->tolerance * args->roots[row] * args->roots[col],
                     re = value.re - other.re;
        own->unpaired += image < 0;
        cs_survey_note(&own->unsymmetric, cs_survey_size(re, value.im - other.im) > allowed, entry);
        cs_survey_note(&own->unhermitian, cs_survey_size(re, value.im + other.im) > allowed, entry);
    }
}

#endif
