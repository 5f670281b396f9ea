/* The backend's `convert`: what the Python layer asks of NumPy for host arrays, for arrays on a device.
 *
 * The work on one element is written here, so that CI runs the very code that the kernel does. */
#ifndef CS_BACKEND_CONVERT_H
#define CS_BACKEND_CONVERT_H

#include "backend/element.h"
#include "base/view.h"

/* What can be read: any cs_dtype, and these. */
enum {
    CS_BOOL = CS_DTYPES,
    CS_INT8,
    CS_INT16,
    CS_UINT8,
    CS_UINT16,
    CS_UINT32,
    CS_UINT64,
    CS_FLOAT16,
    CS_BFLOAT16,
    CS_FORMATS
};

typedef enum { CS_ITEM_AXIS, CS_ROW_AXIS, CS_COL_AXIS } cs_axis;

/* Sets each element of `to`, which is floating, from that of `from`. The views have one shape, are aligned
 * and not empty, and may have negative or zero strides. `to` may be `from` itself. */
typedef struct cs_convert_args {
    cs_view to, from;
    int format;      /* of `from`, in place of its dtype */
    cs_view weights; /* optional doubles that multiply. A weight of 0 gives 0, whatever it meets */
    bool conjugate;
    bool mark; /* only write 1 for what is not finite, so that zero strides in `to` reduce */

    /* Optional tables, by position along `axis`. Offsets are bytes, added to the element's address. With
     * `runs`, position k is the sum over entries runs[k] to runs[k + 1] - 1 of `from_offsets`. */
    cs_axis axis;
    const int64_t *to_offsets, *from_offsets, *runs;
} cs_convert_args;

static inline int64_t cs_convert_positions(const cs_convert_args *args) {
    return args->axis == CS_ITEM_AXIS  ? args->to.count
           : args->axis == CS_ROW_AXIS ? args->to.rows
                                       : args->to.cols;
}

/* A 16-bit number of IEEE 754's design, with so many bits of fraction. */
CS_INLINE double cs_short_float(uint16_t bits, int fraction_bits) {
    const int top = 0x7fff >> fraction_bits, exponent = (bits >> fraction_bits) & top, bias = top / 2;
    const int unit = 1 << fraction_bits, fraction = bits & (unit - 1);
    double size = fraction ? NAN : INFINITY;
    if (exponent == 0)
        size = ldexp((double)fraction, 1 - bias - fraction_bits);
    else if (exponent < top)
        size = ldexp((double)(unit + fraction), exponent - bias - fraction_bits);
    return bits >> 15 ? -size : size;
}

CS_INLINE cs_element cs_load_format(int format, const void *from) {
    switch (format) {
    case CS_BOOL: return cs_make_element(*(const uint8_t *)from != 0, 0);
    case CS_INT8: return cs_make_element(*(const int8_t *)from, 0);
    case CS_INT16: return cs_make_element(*(const int16_t *)from, 0);
    case CS_INT32: return cs_make_element(*(const int32_t *)from, 0);
    case CS_INT64: return cs_make_element((double)*(const int64_t *)from, 0);
    case CS_UINT8: return cs_make_element(*(const uint8_t *)from, 0);
    case CS_UINT16: return cs_make_element(*(const uint16_t *)from, 0);
    case CS_UINT32: return cs_make_element(*(const uint32_t *)from, 0);
    case CS_UINT64: return cs_make_element((double)*(const uint64_t *)from, 0);
    case CS_FLOAT16: return cs_make_element(cs_short_float(*(const uint16_t *)from, 10), 0);
    case CS_BFLOAT16: return cs_make_element(cs_short_float(*(const uint16_t *)from, 7), 0);
    default: return cs_load((cs_dtype)format, from);
    }
}

CS_INLINE void cs_convert_one(const cs_convert_args *args, int64_t item, int64_t row, int64_t col) {
    const int64_t position = args->axis == CS_ITEM_AXIS ? item : args->axis == CS_ROW_AXIS ? row : col;
    const int64_t first = args->runs ? args->runs[position] : position;
    const int64_t end = args->runs ? args->runs[position + 1] : first + 1;
    const char *from = cs_view_at(&args->from, item, row, col);
    char *to = cs_view_at(&args->to, item, row, col) + (args->to_offsets ? args->to_offsets[position] : 0);

    cs_element value =
        cs_load_format(args->format, from + (args->from_offsets ? args->from_offsets[first] : 0));
    for (int64_t k = first + 1; args->from_offsets && k < end; k++) {
        const cs_element term = cs_load_format(args->format, from + args->from_offsets[k]);
        value = cs_make_element(value.re + term.re, value.im + term.im);
    }
    if (args->weights.data) {
        const double weight = *(const double *)cs_view_at(&args->weights, item, row, col);
        value = weight == 0 ? cs_make_element(0, 0) : cs_make_element(weight * value.re, weight * value.im);
    }
    if (args->conjugate)
        value.im = -value.im;
    if (!args->mark)
        cs_store(args->to.dtype, to, value);
    else if (value.re * 0 != value.im * 0) /* which are equal unless one is NaN */
        cs_store(args->to.dtype, to, cs_make_element(1, 0));
}

#endif
