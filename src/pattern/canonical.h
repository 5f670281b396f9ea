/* From index arrays that nobody has checked to a pattern by rows, sorted and without duplicates. */
#ifndef CS_PATTERN_CANONICAL_H
#define CS_PATTERN_CANONICAL_H

#include "base/dtype.h"
#include "pattern/pattern.h"

/* A contiguous array of CS_INT32 or CS_INT64. */
typedef struct {
    const void *data;
    cs_dtype dtype;
    int64_t length;
} cs_index_array;

typedef enum { CS_LAYOUT_CSR, CS_LAYOUT_CSC, CS_LAYOUT_COO } cs_layout;

/* SciPy's `indptr` and `indices`, or the rows and the columns of COO. */
typedef struct {
    cs_layout layout;
    cs_index_array outer, inner;
} cs_raw_pattern;

/* The caller sets the shape and provides the arrays: `start` for the rows, and the other three as long as
 * `inner`. The last two are left untouched where they are not needed. */
typedef struct {
    cs_pattern pattern;
    int64_t *source; /* if `moved`: the stored entries, by row, then column, then their place in the input */
    int64_t *first;  /* if `merged`: by entry of `pattern`, where its duplicates begin in that list */
    int64_t
        stored; /* the entries that the input uses, which a compressed layout may follow with spare room */
    bool moved, merged;
    bool ordered; /* the input was compressed, sorted and free of duplicates */
} cs_canonical;

/* CS_BAD_VALUE names the first fault of malformed input. Only copies of the indices are relied on, so another
 * thread that changes the input cannot cause a wild access. */
cs_status cs_canonicalize(const cs_raw_pattern *raw, cs_canonical *out, cs_workers *workers, cs_error *err);

#endif
