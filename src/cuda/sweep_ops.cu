/* The operation of backend/sweep_ops.h in CUDA. */
#include "cuda/sweep_many.cuh"
#include "cuda/sweep_one.cuh"

using namespace kernels;

namespace {

/* The blocks that fit in a multiprocessor's shared memory, of which each takes 1 KiB more than it uses. */
template <typename Solver>
constexpr int FITTING = (228 << 10) / (sizeof(typename Solver::Shared) + (1 << 10));
template <typename Solver> constexpr int RESIDENT = FITTING<Solver> < 16 ? FITTING<Solver> : 16;

template <typename T, template <typename, bool> class Solver, bool UPWARD>
__global__ __launch_bounds__(CS_WARP, RESIDENT<Solver<T, UPWARD>>) void sweep_kernel(
    const __grid_constant__ cs_sweep_args args, Tickets tickets) {
    constexpr int VECTORS = Solver<T, UPWARD>::VECTORS;
    __shared__ typename Solver<T, UPWARD>::Shared shared;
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
        /* Lanes past the last vector repeat it. */
        const cs_vector vector = {copy / groups, args.each,
                                  cs_min(copy % groups * VECTORS + threadIdx.x % VECTORS, args.each - 1)};
        cs_band next = *job;
        for (int left = task.jobs - 1; left >= 0; left--) {
            const int height = cs_band_height(next.pivots, next.left);
            const int width = UPWARD ? min(CS_BAND, next.cols - next.left) : height;
            const Band<T, UPWARD> own = {args, vector, {args.solution, vector}, next, height, width};
            if (left > 0)
                next = *(job += UPWARD ? 1 : -1);
            if (own.width > 0)
                Solver<T, UPWARD>::solve(own, shared);
        }
    }
}

template <typename T, template <typename, bool> class Solver>
cs_status launch_sweep(cs_queue *queue, const cs_sweep_args &args, cs_error *err) {
    const WaveKernel<cs_sweep_args> kernel = {
        "sweep_kernel", args.upward ? sweep_kernel<T, Solver, true> : sweep_kernel<T, Solver, false>, CS_WARP,
        RESIDENT<Solver<T, true>>, 0};
    return kernel.launch(queue, args, args.items * cs_ceil_div(args.each, Solver<T, true>::VECTORS), nullptr,
                         err);
}

cs_status sweep(cs_queue *queue, const cs_sweep_args *args, cs_error *err) {
    constexpr int FEW_VECTORS = 3; /* whose warps run side by side, and share the factor through the cache */
    const int64_t bytes = args->items * args->each * args->solution.stride * cs_dtype_size(args->dtype);
    if (args->wave.first == 0)
        CS_CHECK(CS_CUDA(cudaMemsetAsync, args->solution.data, 0xff, bytes, queue->stream));
    return with_type(args->dtype, [&](auto zero) {
        using T = decltype(zero);
        return (args->each <= FEW_VECTORS ? launch_sweep<T, OneVector>
                                          : launch_sweep<T, ManyVectors>)(queue, *args, err);
    });
}

} // namespace

const cs_sweep_ops cs_cuda_sweep_ops = {sweep};
