/* Copying between strided host views. */
#include "base/view.h"

#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

/* A transposing copy works in squares of this side, which keep both sides in the first-level cache. */
enum { SQUARE = 32 };

/* Always inlined with a constant `size`, so that each element is one move, aligned or not. */
static inline __attribute__((always_inline)) void move_run(char *to, int64_t to_step, const char *from,
                                                           int64_t from_step, int64_t length, size_t size) {
    for (int64_t i = 0; i < length; i++)
        memcpy(to + i * to_step, from + i * from_step, size);
}

static void widen_run(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t length) {
    for (int64_t i = 0; i < length; i++) {
        float narrow;
        memcpy(&narrow, from + i * from_step, sizeof narrow);
        const double wide = narrow;
        memcpy(to + i * to_step, &wide, sizeof wide);
    }
}

static void copy_block(const cs_view *to, const cs_view *from) {
    const int64_t size = cs_dtype_size(to->dtype), down = to->row_stride, step = from->row_stride;
    for (int64_t col = 0; col < to->cols; col++) {
        char *target = cs_view_at(to, 0, 0, col);
        const char *source = cs_view_at(from, 0, 0, col);
        if (to->dtype != from->dtype) {
            widen_run(target, down, source, step, to->rows);
            if (cs_dtype_is_complex(to->dtype))
                widen_run(target + sizeof(double), down, source + sizeof(float), step, to->rows);
        } else if (down == size && step == size) {
            memcpy(target, source, (size_t)(to->rows * size));
        } else if (size == 4) {
            move_run(target, down, source, step, to->rows, 4);
        } else if (size == 8) {
            move_run(target, down, source, step, to->rows, 8);
        } else {
            move_run(target, down, source, step, to->rows, 16);
        }
    }
}

void cs_view_copy(cs_view to, cs_view from) {
    if (cs_view_elements(&to) == 0)
        return;
    cs_view_sort_axes(&to, &from);
    if (to.dtype == from.dtype && cs_view_is_packed(&to) && cs_view_is_packed(&from)) {
        memcpy(to.data, from.data, (size_t)cs_view_bytes(&to));
        return;
    }
    const bool streams = to.cols == 1 || from.row_stride == cs_dtype_size(from.dtype);
    const int64_t height = streams ? to.rows : SQUARE, width = streams ? to.cols : SQUARE;
    for (int64_t item = 0; item < to.count; item++) {
        const cs_view target = cs_view_items(to, item, 1), source = cs_view_items(from, item, 1);
        for (int64_t col = 0; col < to.cols; col += width) {
            const int64_t cols = cs_min(width, to.cols - col);
            for (int64_t row = 0; row < to.rows; row += height) {
                const int64_t rows = cs_min(height, to.rows - row);
                const cs_view a = cs_view_rows(cs_view_cols(target, col, cols), row, rows);
                const cs_view b = cs_view_rows(cs_view_cols(source, col, cols), row, rows);
                copy_block(&a, &b);
            }
        }
    }
}

#ifdef __SSE2__

enum { LINE = 64 };
/* Shorter runs are mostly the ragged ends of cache lines. */
enum { LEAST_STREAMED_RUN = 8 * LINE };
/* The processor's own prefetcher has barely caught on when a run of a few KiB ends. */
enum { PREFETCH_BYTES = 4096 };

/* Also asks for the same length at `later`. */
static void stream_run(char *to, const char *from, const char *later, int64_t bytes) {
    int64_t at = (int64_t)(-(uintptr_t)to % LINE);
    memcpy(to, from, (size_t)at);
    for (; at + LINE <= bytes; at += LINE) {
        __builtin_prefetch(later + at, 0, 2);
        for (int i = 0; i < LINE / (int)sizeof(__m128i); i++)
            _mm_stream_si128((__m128i *)(to + at) + i, _mm_loadu_si128((const __m128i *)(from + at) + i));
    }
    memcpy(to + at, from + at, (size_t)(bytes - at));
}

void cs_view_stream(cs_view to, cs_view from) {
    cs_view_sort_axes(&to, &from);
    const int64_t size = cs_dtype_size(to.dtype), run = to.rows * size;
    const bool has_runs = to.dtype == from.dtype && to.row_stride == size && from.row_stride == size;
    /* For one long run, memcpy is as fast. */
    if (!has_runs || run < LEAST_STREAMED_RUN || cs_view_is_packed(&from)) {
        cs_view_copy(to, from);
        return;
    }
    const int64_t ahead = cs_ceil_div(PREFETCH_BYTES, run);
    for (int64_t item = 0; item < to.count; item++)
        for (int64_t col = 0; col < to.cols; col++)
            stream_run(cs_view_at(&to, item, 0, col), cs_view_at(&from, item, 0, col),
                       cs_view_at(&from, item, 0, cs_min(col + ahead, to.cols - 1)), run);
    _mm_sfence();
}

#else

void cs_view_stream(cs_view to, cs_view from) {
    cs_view_copy(to, from);
}

#endif
