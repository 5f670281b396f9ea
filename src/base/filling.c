#include "base/filling.h"

#include <stdlib.h>
#include <string.h>

/* A virtual machine that must first get the pages from its host clears this much in about 60 ms. */
#define PIECE_SPAN (32 * CS_MIB)

static int64_t span_of(int64_t length, int64_t stride) {
    return cs_size_mul(length - 1, llabs(stride));
}

cs_status cs_fill_from(cs_workers *workers, cs_view to, cs_view from, cs_error *err) {
    if (cs_view_elements(&to) == 0)
        return CS_OK;
    const int64_t down = span_of(to.rows, to.row_stride), across = span_of(to.cols, to.col_stride);
    const int64_t widest = cs_max(cs_max(down, across), span_of(to.count, to.item_stride));
    if (widest <= PIECE_SPAN) {
        cs_view_copy(to, from);
        return CS_OK;
    }
    cs_view (*part)(cs_view, int64_t, int64_t) = widest == down     ? cs_view_rows
                                                 : widest == across ? cs_view_cols
                                                                    : cs_view_items;
    const int64_t length = widest == down     ? to.rows
                           : widest == across ? to.cols
                                              : to.count,
                  half = length / 2;
    CS_CHECK(cs_fill_from(workers, part(to, 0, half), part(from, 0, half), err));
    CS_CHECK(cs_workers_poll(workers, err));
    return cs_fill_from(workers, part(to, half, length - half), part(from, half, length - half), err);
}

cs_status cs_fill_zeros(cs_workers *workers, char *to, int64_t bytes, cs_error *err) {
    for (; bytes > PIECE_SPAN; to += PIECE_SPAN, bytes -= PIECE_SPAN) {
        memset(to, 0, PIECE_SPAN);
        CS_CHECK(cs_workers_poll(workers, err));
    }
    memset(to, 0, (size_t)bytes);
    return CS_OK;
}
