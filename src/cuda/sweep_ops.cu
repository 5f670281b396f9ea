/* The sweeps: a warp takes one band for a few vectors, and streams its squares of the factor.
 *
 * It waits for each row of the solution as it comes to need it, which is finer than the list's waits and
 * implied by them. So all bands of a large front are at work together, and its critical path is one square
 * and one triangle for each band. */
#include "backend/sweep_ops.h"
#include "backend/vector_math.h"
#include "cuda/pending.cuh"
#include "cuda/tasks.cuh"

using namespace kernels;

namespace {

static_assert(CS_BAND == CS_WARP, "a lane stands for a column of a band");
constexpr int LONG_SUM = 64; /* from here on the whole warp adds up one row's terms */
/* A warp that has looked so often is far from the front of the sweep, and sleeps between looks. */
constexpr int EAGER_LOOKS = 8, SLEEP_NANOSECONDS = 100;

template <typename T, int VECTORS> struct Shared {
    T square[CS_BAND * (CS_BAND + 1)];
    T triangle[CS_BAND * (CS_BAND + 1) / 2]; /* the band's own part, with reciprocals on the diagonal */
    T known[CS_BAND * VECTORS];
};

/* A lane holds, for one of VECTORS vectors, every SLOTS-th row of the band. */
template <typename T, int VECTORS> struct Band {
    static constexpr int SLOTS = CS_WARP / VECTORS, GROUP = VECTORS < 4 ? VECTORS : 4;
    const cs_sweep_args &args;
    Shared<T, VECTORS> &shared;
    int64_t item;
    int column; /* the lane's vector, which may be past the last */
    cs_band band;
    int height;
    T value[VECTORS];

    __device__ static int row(int k) {
        return k * SLOTS + threadIdx.x / VECTORS;
    }

    /* What the lane that stands for row k of this one has. */
    __device__ static int spread(int by_row, int k) {
        return VECTORS == 1 ? by_row : from_lane(by_row, row(k));
    }

    __device__ T *at(cs_stack stack, int index) const {
        return item_of<T>(stack, item, args.each) + index * args.each + column;
    }

    __device__ const T *rows_of_factor(int top) const {
        return item_of<T>(args.factor, item) + band.factor + cs_band_rows(band.cols, top);
    }

    /* Rows of the solution. A negative one gives zero. */
    template <int COUNT> __device__ void receive(const int (&rows)[COUNT], T (&got)[COUNT]) const {
#pragma unroll
        for (int k = 0; k < COUNT; k++)
            got[k] = rows[k] >= 0 && column < args.each ? peek(at(args.solution, rows[k])) : T{};
        for (int looks = 0;; looks++) {
            bool waiting = false;
#pragma unroll
            for (int k = 0; k < COUNT; k++)
                waiting |= is_pending(got[k]);
            if (!__any_sync(CS_WHOLE_WARP, waiting))
                return;
            if (looks > EAGER_LOOKS)
                __nanosleep(SLEEP_NANOSECONDS);
#pragma unroll
            for (int k = 0; k < COUNT; k++)
                if (is_pending(got[k]))
                    got[k] = peek(at(args.solution, rows[k]));
        }
    }

    /* Adds to one row the sum over k of weight(k) times row source(k) of the solution. */
    template <typename Source, typename Weight>
    __device__ void add_long_sum(int target, int count, Source source, Weight weight) {
        constexpr int BATCH = 8;
        T sum = {};
        for (int first = 0; first < count; first += BATCH * SLOTS) {
            int rows[BATCH];
            T weights[BATCH], got[BATCH];
#pragma unroll
            for (int k = 0; k < BATCH; k++) {
                rows[k] = first + row(k) < count ? source(first + row(k)) : -1;
                weights[k] = first + row(k) < count ? weight(first + row(k)) : T{};
            }
            receive(rows, got);
#pragma unroll
            for (int k = 0; k < BATCH; k++)
                sum = plus_product(sum, weights[k], got[k]);
        }
        for (int gap = VECTORS; gap < CS_WARP; gap *= 2)
            sum = sum + from_lane(sum, threadIdx.x ^ gap);
#pragma unroll
        for (int k = 0; k < VECTORS; k++)
            value[k] = row(k) == target ? value[k] + sum : value[k];
    }

    __device__ int index_in(const int32_t *indices) const {
        const int position = band.first_pivot + band.left + threadIdx.x;
        return threadIdx.x >= height ? -1 : indices ? indices[position] : position;
    }

    __device__ void begin(int width) {
        const T *own = rows_of_factor(min(band.left, band.pivots));
        for (int k = threadIdx.x; k < (int)cs_band_column(height, width); k += CS_WARP)
            start_copy(&shared.triangle[k], own + k);
        const int index = index_in(args.b_index);
#pragma unroll
        for (int k = 0; k < VECTORS; k++) {
            const int own_index = spread(index, k);
            value[k] = own_index >= 0 && column < args.each ? *at(args.b, own_index) : T{};
        }
    }

    /* The rest of the beginning, which waits for what that asked for. */
    __device__ void settle() {
#pragma unroll
        for (int k = 0; k < VECTORS; k++)
            value[k] = args.negated ? -value[k] : value[k];
        finish_copies();
        if (threadIdx.x < height) {
            T &diagonal = shared.triangle[threadIdx.x * (threadIdx.x + 3) / 2];
            diagonal = reciprocal(diagonal);
        }
        __syncwarp();
    }

    /* Columns of full height are padded onto separate banks. */
    __device__ void start_square(const T *from, int rows, int cols) {
        for (int k = threadIdx.x, padding = 0; k < rows * cols; k += CS_WARP, padding += rows == CS_BAND)
            start_copy(&shared.square[k + padding], from + k);
    }

    /* Takes the square, or its adjoint, times some rows of the solution from the band. `source` is by row. */
    template <bool UPWARD> __device__ void subtract_square(int rows, int cols, int source) {
        const int outputs = UPWARD ? cols : rows, depth = UPWARD ? rows : cols,
                  pitch = rows + (rows == CS_BAND);
        int sources[VECTORS];
        T got[VECTORS];
#pragma unroll
        for (int k = 0; k < VECTORS; k++)
            sources[k] = spread(source, k);
        receive(sources, got);
#pragma unroll
        for (int k = 0; k < VECTORS; k++)
            shared.known[k * CS_WARP + threadIdx.x] = got[k];
        finish_copies();
        const auto product = [&](T sum, int k, int step) {
            const T entry = UPWARD ? conjugate(shared.square[row(k) * pitch + step])
                                   : shared.square[step * pitch + row(k)];
            return minus_product(sum, entry, shared.known[step * VECTORS + threadIdx.x % VECTORS]);
        };
        if (VECTORS == 1 && depth == CS_BAND) {
            T sums[4] = {value[0]};
#pragma unroll
            for (int step = 0; step < CS_BAND; step++)
                sums[step % 4] = product(sums[step % 4], 0, step);
            value[0] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        } else {
#pragma unroll
            for (int first = 0; first < VECTORS; first += GROUP)
#pragma unroll 4
                for (int step = 0; step < (first * SLOTS < outputs ? depth : 0); step++)
#pragma unroll
                    for (int k = first; k < first + GROUP; k++)
                        value[k] = product(value[k], k, step);
        }
        __syncwarp();
    }

    /* `start` and `count` are by row. */
    __device__ void add_inflow(int start, int count) {
        constexpr int BATCH = VECTORS == 1 ? 4 : 1;
        const int32_t *inflow = args.tables.inflow;
        const int few = count < LONG_SUM ? count : 0, most = __reduce_max_sync(CS_WHOLE_WARP, few);
        for (int first = 0; first < most; first += BATCH) {
            int rows[BATCH * VECTORS];
            T got[BATCH * VECTORS];
#pragma unroll
            for (int n = 0; n < BATCH; n++) {
                const int source = first + n < few ? inflow[start + first + n] : -1;
#pragma unroll
                for (int k = 0; k < VECTORS; k++)
                    rows[n * VECTORS + k] = spread(source, k);
            }
            receive(rows, got);
#pragma unroll
            for (int k = 0; k < BATCH * VECTORS; k++)
                value[k % VECTORS] = value[k % VECTORS] + got[k];
        }
        for (unsigned left = __ballot_sync(CS_WHOLE_WARP, count > few); left; left &= left - 1) {
            const int target = __ffs(left) - 1;
            const int32_t *own = inflow + from_lane(start, target);
            add_long_sum(
                target, from_lane(count, target), [=](int k) { return own[k]; },
                [](int) { return narrow<T>(cs_make_element(1, 0)); });
        }
    }

    /* Solves for the pivot in slot `slot` of value[held], and takes it from the rows beyond. */
    template <bool UPWARD> __device__ void eliminate(int held, int slot, int width) {
        const int pivot = held * SLOTS + slot;
        const T inverse = shared.triangle[pivot * (pivot + 3) / 2];
        const T solved = from_lane(value[held], slot * VECTORS + threadIdx.x % VECTORS) *
                         (UPWARD ? conjugate(inverse) : inverse);
#pragma unroll
        for (int k = UPWARD ? held : 0; k < (UPWARD ? VECTORS : held + 1); k++) {
            if (UPWARD && k % GROUP == 0 && k > held && k * SLOTS >= width)
                break;
            const int i = min(row(k), width - 1), own = min(i, height);
            const T entry =
                UPWARD ? conjugate(shared.triangle[own * (own + 1) / 2 + (i - own) * height + min(pivot, i)])
                       : shared.triangle[pivot * (pivot + 1) / 2 + min(i, pivot)];
            const T changed = minus_product(value[k], entry, solved);
            const bool beyond = k != held || (UPWARD ? row(k) > pivot : row(k) < pivot);
            value[k] = beyond ? changed : row(k) == pivot ? solved : value[k];
        }
    }

    /* `target` and `copy` are by row: in the solution, and in x. */
    __device__ void end(int target, int copy, bool dead) {
#pragma unroll
        for (int k = 0; k < VECTORS; k++) {
            const int own = spread(target, k), own_copy = spread(copy, k);
            const T result = spread(dead, k) ? T{} : value[k];
            if (own >= 0 && column < args.each)
                publish(at(args.solution, own), result);
            if (own_copy >= 0 && column < args.each)
                *at(args.x, own_copy) = result;
        }
        __syncwarp();
    }

    template <bool UPWARD> __device__ void run() {
        const int lane = threadIdx.x, width = UPWARD ? min(CS_BAND, band.cols - band.left) : height;
        const int target = lane < width ? cs_band_row(&band, args.tables.positions, band.left + lane) : -1;
        const int copy = args.x.data ? index_in(args.x_index) : -1;
        const bool dead = lane < height && cs_stack_factor(args.live, item, target) == 0;
        if constexpr (UPWARD) {
            const int start = target < 0 ? 0 : args.tables.inflow_start[target];
            const int stop = target < 0 ? 0 : args.tables.inflow_start[target + 1];
            const int above = min(band.left, band.pivots);
            const auto start_above = [&](int top) {
                const int rows = cs_band_height(band.pivots, top);
                if (top < above)
                    start_square(rows_of_factor(top) + cs_band_column(rows, band.left - top), rows, width);
            };
            start_above(0);
            begin(width);
            settle();
            add_inflow(start, stop - start);
            for (int top = 0; top < above; start_above(top += CS_BAND)) {
                const int rows = cs_band_height(band.pivots, top);
                subtract_square<true>(rows, width, lane < rows ? band.first_pivot + top + lane : -1);
            }
        } else {
            const int near = band.left + height, count = band.cols - near;
            const T *rest = rows_of_factor(band.left) + cs_band_column(height, height);
            const auto position = [&](int k) {
                return near + k < band.pivots
                           ? band.first_pivot + near + k
                           : args.tables.position[band.first_passed + (near + k - band.pivots)];
            };
            const bool is_one_long_row = height == 1 && count >= LONG_SUM;
            int first = is_one_long_row || count == 0 ? -1 : (count - 1) / CS_BAND * CS_BAND, source;
            const auto start_next = [&] {
                source = first >= 0 && first + lane < count ? position(first + lane) : -1;
                if (first >= 0)
                    start_square(rest + (int64_t)first * height, height, min(CS_BAND, count - first));
            };
            start_next();
            begin(width);
            settle();
            if (is_one_long_row)
                add_long_sum(0, count, position, [=](int k) { return -rest[k]; });
            for (; first >= 0; first -= CS_BAND, start_next())
                subtract_square<false>(height, min(CS_BAND, count - first), source);
        }
#pragma unroll
        for (int k = 0; k < VECTORS; k++) {
            const int held = UPWARD ? k : VECTORS - 1 - k, slots = min(SLOTS, height - held * SLOTS);
#pragma unroll(VECTORS == 1 ? 4 : 1)
            for (int slot = 0; slot < slots; slot++)
                eliminate<UPWARD>(held, UPWARD ? slot : slots - 1 - slot, width);
        }
        end(target, copy, dead);
    }
};

template <typename T, int VECTORS, bool UPWARD>
__global__ __launch_bounds__(CS_WARP) void sweep_kernel(const __grid_constant__ cs_sweep_args args,
                                                        Tickets tickets) {
    __shared__ Shared<T, VECTORS> shared;
    const unsigned groups = tickets.copies / (unsigned)args.items;
    for (;;) {
        const unsigned ticket = from_lane(threadIdx.x == 0 ? tickets.draw() : 0, 0),
                       copy = ticket % tickets.copies;
        if (ticket >= tickets.count)
            return;
        const cs_task task = tickets.task(args.wave, ticket);
        if (task.jobs == 0)
            continue;
        const cs_band *job = args.tables.bands + task.first_job + (UPWARD ? 0 : task.jobs - 1);
        cs_band next = *job;
        for (int left = task.jobs - 1; left >= 0; left--) {
            Band<T, VECTORS> own = {args,
                                    shared,
                                    copy / groups,
                                    (int)(copy % groups * VECTORS + threadIdx.x % VECTORS),
                                    next,
                                    cs_band_height(next.pivots, next.left),
                                    {}};
            if (left > 0)
                next = *(job += UPWARD ? 1 : -1);
            if (UPWARD || own.height > 0)
                own.template run<UPWARD>();
        }
    }
}

template <typename T, int VECTORS>
cs_status launch_sweep(cs_queue *queue, const cs_sweep_args &args, cs_error *err) {
    constexpr int SHARED_BYTES = 228 << 10,
                  RESERVED_BYTES = 1 << 10; /* of a multiprocessor, and for a block */
    const WaveKernel<cs_sweep_args> kernel = {
        "sweep_kernel", args.upward ? sweep_kernel<T, VECTORS, true> : sweep_kernel<T, VECTORS, false>,
        CS_WARP, SHARED_BYTES / (sizeof(Shared<T, VECTORS>) + RESERVED_BYTES), 0};
    return kernel.launch(queue, args, args.items * cs_ceil_div(args.each, VECTORS), nullptr, err);
}

cs_status sweep(cs_queue *queue, const cs_sweep_args *args, cs_error *err) {
    const int64_t bytes = args->items * args->each * args->solution.stride * cs_dtype_size(args->dtype);
    if (args->wave.first == 0)
        CS_CHECK(CS_CUDA(cudaMemsetAsync, args->solution.data, 0xff, bytes, queue->stream));
    return with_type(args->dtype, [&](auto zero) {
        using T = decltype(zero);
        return (args->each == 1   ? launch_sweep<T, 1>
                : args->each <= 8 ? launch_sweep<T, 4>
                                  : launch_sweep<T, 16>)(queue, *args, err);
    });
}

} // namespace

const cs_sweep_ops cs_cuda_sweep_ops = {sweep};
