/* A stack of matrices in host or device memory, with any strides. A view owns nothing. */
#ifndef CS_BASE_VIEW_H
#define CS_BASE_VIEW_H

#include "base/dtype.h"

/* Strides count bytes. In a caller's array they may be negative or zero, and on the host unaligned. */
typedef struct {
    char *data;
    cs_dtype dtype;
    bool on_device; /* marks a caller's array that is there already: see staging.h */
    int64_t count, rows, cols;
    int64_t item_stride, row_stride, col_stride;
} cs_view;

/* Column-major matrices, one after another with no gaps. */
static inline cs_view cs_view_packed(void *data, cs_dtype dtype, int64_t count, int64_t rows, int64_t cols) {
    const int64_t size = cs_dtype_size(dtype), column = cs_size_mul(size, rows);
    const cs_view view = {(char *)data, dtype, false, count, rows, cols, cs_size_mul(column, cols),
                          size,         column};
    return view;
}

/* One column of `length` elements. */
static inline cs_view cs_view_vector(const void *data, cs_dtype dtype, int64_t length) {
    return cs_view_packed((void *)data, dtype, 1, length, 1);
}

CS_INLINE char *cs_view_at(const cs_view *view, int64_t item, int64_t row, int64_t col) {
    return view->data + item * view->item_stride + row * view->row_stride + col * view->col_stride;
}

CS_INLINE cs_view cs_view_items(cs_view view, int64_t first, int64_t count) {
    view.data += first * view.item_stride;
    view.count = count;
    return view;
}

CS_INLINE cs_view cs_view_rows(cs_view view, int64_t first, int64_t rows) {
    view.data += first * view.row_stride;
    view.rows = rows;
    return view;
}

CS_INLINE cs_view cs_view_cols(cs_view view, int64_t first, int64_t cols) {
    view.data += first * view.col_stride;
    view.cols = cols;
    return view;
}

/* LAPACK's leading dimension, of a column-major view. */
CS_INLINE int64_t cs_view_leading(const cs_view *view) {
    return cs_max(view->col_stride / cs_dtype_size(view->dtype), 1);
}

static inline int64_t cs_view_elements(const cs_view *view) {
    return cs_size_mul(cs_size_mul(view->count, view->rows), view->cols);
}

/* The bytes of the elements, not counting gaps. */
static inline int64_t cs_view_bytes(const cs_view *view) {
    return cs_size_mul(cs_view_elements(view), cs_dtype_size(view->dtype));
}

/* Renames the axes of two views of one shape alike, so that `lead` runs fastest along its rows and slowest
 * along its items. Axes of length 1 go last. Elements stay paired as they were. */
static inline void cs_view_sort_axes(cs_view *lead, cs_view *other) {
    int64_t *length[3] = {&lead->rows, &lead->cols, &lead->count};
    int64_t *stride[3] = {&lead->row_stride, &lead->col_stride, &lead->item_stride};
    int64_t *follower[3] = {&other->row_stride, &other->col_stride, &other->item_stride};
    for (int step = 0; step < 3; step++) {
        const int i = step % 2, j = i + 1;
        /* A broadcast axis is a poor one to run along, whatever its stride. */
        const int64_t first =
            *length[i] == 1 || *stride[i] == 0 ? INT64_MAX : cs_max(*stride[i], -*stride[i]);
        const int64_t second =
            *length[j] == 1 || *stride[j] == 0 ? INT64_MAX : cs_max(*stride[j], -*stride[j]);
        if (first <= second)
            continue;
        int64_t **fields[3] = {length, stride, follower};
        for (int k = 0; k < 3; k++) {
            const int64_t held = *fields[k][i];
            *fields[k][i] = *fields[k][j];
            *fields[k][j] = held;
        }
    }
    other->rows = lead->rows;
    other->cols = lead->cols;
    other->count = lead->count;
}

/* Whether the view is laid out as cs_view_packed would lay it out. */
static inline bool cs_view_is_packed(const cs_view *view) {
    const cs_view packed = cs_view_packed(view->data, view->dtype, view->count, view->rows, view->cols);
    return (view->rows == 1 || view->row_stride == packed.row_stride) &&
           (view->cols == 1 || view->col_stride == packed.col_stride) &&
           (view->count == 1 || view->item_stride == packed.item_stride);
}

/* Copies between host views of one shape that do not overlap. `to` has the dtype of `from`, or its widened
 * one. */
void cs_view_copy(cs_view to, cs_view from);

/* The same, for a `to` that a device reads next, and that is therefore best kept out of the caches. */
void cs_view_stream(cs_view to, cs_view from);

#endif
