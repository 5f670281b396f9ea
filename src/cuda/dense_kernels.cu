/* The dense kernels that are bound by memory.
 *
 * Most give each column to a group of lanes, a power of two up to a warp, so that one kernel serves a million
 * tiny matrices and one huge one. Sums have a fixed order and maxima have none, so results repeat bit for
 * bit. */
#include "backend/dense_math.h"
#include "cuda/dense_kernels.h"
#include "cuda/launch.cuh"

namespace {

struct Groups {
    int lanes;
    int64_t count;

    Groups(int64_t length, int64_t groups) : lanes(1), count(groups) {
        while (lanes < CS_WARP && lanes * 2 < length)
            lanes *= 2;
    }

    unsigned blocks() const {
        return cs_blocks_for(count * lanes);
    }

    __device__ int lane() const {
        return threadIdx.x & (lanes - 1);
    }

    __device__ int64_t first() const {
        return cs_thread_index() >> (__ffs(lanes) - 1);
    }

    __device__ int64_t step() const {
        return cs_thread_count() >> (__ffs(lanes) - 1);
    }

    template <typename Value> __device__ Value partner(Value value, int distance) const {
        const unsigned group = (CS_WHOLE_WARP >> (CS_WARP - lanes)) << (threadIdx.x % CS_WARP - lane());
        return __shfl_xor_sync(group, value, distance);
    }
};

/* Magnitudes order as their bits do, with NaN last. */
__device__ void raise_measure(cs_report *report, int measure, double value) {
    auto *bits = (unsigned long long *)&report->value[measure];
    const unsigned long long candidate = __double_as_longlong(value) & INT64_MAX;
    if (candidate != 0)
        atomicMax(bits, candidate);
}

template <cs_dtype dtype> __device__ double magnitude_at(const char *column, int64_t row) {
    return cs_magnitude(dtype, cs_load(dtype, column + row * cs_dtype_size(dtype)));
}

__global__ void restrict_kernel(cs_restrict_args args, int64_t elements) {
    for (int64_t index = cs_thread_index(); index < elements; index += cs_thread_count()) {
        int64_t item = index;
        const int64_t row = cs_peel(item, args.a.rows), col = cs_peel(item, args.a.cols);
        cs_restrict_entry(&args, item, row, col);
    }
}

template <cs_dtype dtype> __global__ void norm_kernel(cs_norm_args args, Groups groups) {
    for (int64_t index = groups.first(); index < groups.count; index += groups.step()) {
        int64_t item = index;
        const int64_t col = cs_peel(item, args.a.cols);
        const char *column = cs_view_at(&args.a, item, 0, col);
        double sum = 0;
#pragma unroll 8
        for (int64_t row = groups.lane(); row < args.a.rows; row += groups.lanes)
            sum += magnitude_at<dtype>(column, row);
        for (int distance = 1; distance < groups.lanes; distance *= 2)
            sum += groups.partner(sum, distance);
        if (groups.lane() == 0)
            raise_measure(&args.reports[item], args.measure, sum);
    }
}

template <cs_dtype dtype> __global__ void inspect_kernel(cs_inspect_args args, Groups groups) {
    const cs_view &lu = args.lu;
    const int64_t steps = cs_min(lu.rows, lu.cols);
    for (int64_t index = groups.first(); index < groups.count; index += groups.step()) {
        int64_t item = index;
        const int64_t col = cs_peel(item, lu.cols), rows = args.orphan ? lu.rows : cs_min(col + 1, lu.rows);
        const char *column = cs_view_at(&lu, item, 0, col);
        double peak = 0;
#pragma unroll 8
        for (int64_t row = groups.lane(); row < rows; row += groups.lanes)
            peak = cs_worse(peak, magnitude_at<dtype>(column, row) * (row <= col));
        for (int distance = 1; distance < groups.lanes; distance *= 2)
            peak = cs_worse(peak, groups.partner(peak, distance));
        if (groups.lane() != 0)
            continue;
        raise_measure(&args.reports[item], args.orphan ? CS_NORM : CS_PEAK, peak);
        if (col >= steps)
            continue;
        const double pivot = magnitude_at<dtype>(column, col);
        raise_measure(&args.reports[item], CS_PIVOT, cs_pivot_measure(dtype, pivot, peak));
        if (pivot == 0)
            raise_measure(&args.reports[item], CS_ZERO_PIVOT, (double)(steps - col));
        int32_t &row = args.pivots[item * steps + col];
        if (row < 1 || row > lu.rows)
            row = (int32_t)cs_clamp(row, 1, lu.rows);
    }
}

__global__ void fill_kernel(cs_fill_args args, int64_t elements) {
    const cs_view &x = args.x;
    for (int64_t index = cs_thread_index(); index < elements; index += cs_thread_count()) {
        int64_t item = index;
        const int64_t row = cs_peel(item, x.rows), col = cs_peel(item, x.cols);
        char *entry = cs_view_at(&x, item, row, col);
        if (args.kind == CS_IDENTITY) {
            cs_store(x.dtype, entry, cs_make_element(row == args.first_column + col, 0));
            continue;
        }
        const double scale = cs_test_scale(args.reports[item].value[CS_NORM]);
        const cs_element value = cs_test_entry(args.kind, x.dtype, cs_load(x.dtype, entry), row, x.rows);
        cs_store(x.dtype, entry, cs_make_element(value.re * scale, value.im * scale));
    }
}

template <cs_dtype dtype> __global__ void peak_unit_kernel(cs_fill_args args, Groups groups) {
    for (int64_t item = groups.first(); item < groups.count; item += groups.step()) {
        char *column = cs_view_at(&args.x, item, 0, 0);
        double peak = 0;
        int64_t best = 0;
#pragma unroll 8
        for (int64_t row = groups.lane(); row < args.x.rows; row += groups.lanes) {
            const double size = magnitude_at<dtype>(column, row);
            best = size > peak ? row : best;
            peak = size > peak ? size : peak;
        }
        for (int distance = 1; distance < groups.lanes; distance *= 2) {
            const double size = groups.partner(peak, distance);
            const int64_t row = groups.partner(best, distance);
            best = size > peak || (size == peak && row < best) ? row : best;
            peak = fmax(peak, size);
        }
        const double scale = cs_test_scale(args.reports[item].value[CS_NORM]);
        for (int64_t row = groups.lane(); row < args.x.rows; row += groups.lanes)
            cs_store(dtype, column + row * cs_dtype_size(dtype), cs_make_element(row == best ? scale : 0, 0));
    }
}

__global__ void summarize_kernel(cs_summarize_args args) {
#pragma unroll
    for (int measure = 0; measure < CS_MEASURES; measure++) {
        double worst = 0;
        for (int64_t item = cs_thread_index(); item < args.count; item += cs_thread_count())
            worst = cs_worse(worst, cs_relative_measure(&args.reports[item], measure));
        for (int distance = 1; distance < CS_WARP; distance *= 2)
            worst = cs_worse(worst, __shfl_xor_sync(CS_WHOLE_WARP, worst, distance));
        if (threadIdx.x % CS_WARP == 0)
            raise_measure(args.summary, measure, worst);
    }
}

__global__ void determinant_kernel(cs_determinant_args args, Groups groups) {
    for (int64_t item = groups.first(); item < groups.count; item += groups.step()) {
        cs_product product = cs_pivot_product(&args, item, groups.lane(), groups.lanes);
        for (int distance = 1; distance < groups.lanes; distance *= 2) {
            const cs_product other = {{groups.partner(product.fraction.re, distance),
                                       groups.partner(product.fraction.im, distance)},
                                      groups.partner(product.exponent, distance)};
            product = cs_product_times(product, other);
        }
        if (groups.lane() == 0)
            cs_store_determinant(&args.out, item, product);
    }
}

template <cs_dtype dtype>
__global__ void rescale_kernel(cs_view a, int *exponents, bool undo, Groups groups) {
    for (int64_t index = groups.first(); index < groups.count; index += groups.step()) {
        int64_t item = index;
        const int64_t col = cs_peel(item, a.cols);
        char *column = cs_view_at(&a, item, 0, col);
        double peak = 0;
        for (int64_t row = groups.lane(); !undo && row < a.rows; row += groups.lanes)
            peak = fmax(peak, magnitude_at<dtype>(column, row));
        for (int distance = 1; distance < groups.lanes; distance *= 2)
            peak = fmax(peak, groups.partner(peak, distance));
        const int exponent = undo ? exponents[index] : peak > 0 && isfinite(peak) ? ilogb(peak) : 0;
        if (!undo && groups.lane() == 0)
            exponents[index] = exponent;
        const int shift = undo ? exponent : -exponent;
        for (int64_t row = groups.lane(); shift != 0 && row < (undo ? col + 1 : a.rows);
             row += groups.lanes) {
            char *entry = column + row * cs_dtype_size(dtype);
            const cs_element value = cs_load(dtype, entry);
            cs_store(dtype, entry, cs_make_element(ldexp(value.re, shift), ldexp(value.im, shift)));
        }
    }
}

__global__ void list_kernel(void **list, cs_view a, cs_view b) {
    const int64_t item = cs_thread_index();
    if (item < a.count)
        list[item] = cs_view_at(&a, item, 0, 0);
    if (item < b.count)
        list[a.count + item] = cs_view_at(&b, item, 0, 0);
}

} // namespace

cs_status cs_cuda_restrict_band(cs_queue *queue, const cs_restrict_args *args, cs_error *err) {
    const int64_t elements = cs_view_elements(&args->a);
    restrict_kernel<<<cs_blocks_for(elements), CS_BLOCK, 0, queue->stream>>>(*args, elements);
    return CS_LAUNCHED("the band kernel");
}

cs_status cs_cuda_norm(cs_queue *queue, const cs_norm_args *args, cs_error *err) {
    const Groups groups(args->a.rows, args->a.count * args->a.cols);
    cs_with_dtype(args->a.dtype, [&](auto dtype) {
        norm_kernel<dtype()><<<groups.blocks(), CS_BLOCK, 0, queue->stream>>>(*args, groups);
    });
    return CS_LAUNCHED("the norm kernel");
}

cs_status cs_cuda_inspect(cs_queue *queue, const cs_inspect_args *args, cs_error *err) {
    const Groups groups(args->lu.rows, args->lu.count * args->lu.cols);
    cs_with_dtype(args->lu.dtype, [&](auto dtype) {
        inspect_kernel<dtype()><<<groups.blocks(), CS_BLOCK, 0, queue->stream>>>(*args, groups);
    });
    return CS_LAUNCHED("the inspection kernel");
}

cs_status cs_cuda_fill(cs_queue *queue, const cs_fill_args *args, cs_error *err) {
    const int64_t elements = cs_view_elements(&args->x);
    const Groups groups(args->x.rows, args->x.count);
    if (args->kind == CS_PEAK_UNIT)
        cs_with_dtype(args->x.dtype, [&](auto dtype) {
            peak_unit_kernel<dtype()><<<groups.blocks(), CS_BLOCK, 0, queue->stream>>>(*args, groups);
        });
    else
        fill_kernel<<<cs_blocks_for(elements), CS_BLOCK, 0, queue->stream>>>(*args, elements);
    return CS_LAUNCHED("the fill kernel");
}

cs_status cs_cuda_summarize(cs_queue *queue, const cs_summarize_args *args, cs_error *err) {
    constexpr int items_per_thread = 8;
    summarize_kernel<<<cs_blocks_for(cs_ceil_div(args->count, items_per_thread)), CS_BLOCK, 0,
                       queue->stream>>>(*args);
    return CS_LAUNCHED("the summary kernel");
}

cs_status cs_cuda_determinant(cs_queue *queue, const cs_determinant_args *args, cs_error *err) {
    const Groups groups(args->lu.rows, args->lu.count);
    determinant_kernel<<<groups.blocks(), CS_BLOCK, 0, queue->stream>>>(*args, groups);
    return CS_LAUNCHED("the determinant kernel");
}

cs_status cs_cuda_rescale_columns(cs_queue *queue, const cs_view *a, int *exponents, bool undo,
                                  cs_error *err) {
    const Groups groups(a->rows, a->count * a->cols);
    cs_with_dtype(a->dtype, [&](auto dtype) {
        rescale_kernel<dtype()><<<groups.blocks(), CS_BLOCK, 0, queue->stream>>>(*a, exponents, undo, groups);
    });
    return CS_LAUNCHED("the scaling kernel");
}

cs_status cs_cuda_list_items(cs_queue *queue, void **list, const cs_view *a, const cs_view *b,
                             cs_error *err) {
    list_kernel<<<cs_blocks_for(a->count), CS_BLOCK, 0, queue->stream>>>(list, *a, b ? *b : cs_view{});
    return CS_LAUNCHED("the address kernel");
}
