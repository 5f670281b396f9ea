/* The operation of backend/sweep_ops.h in CUDA. */
#include <algorithm>

#include "cuda/sweep_many.cuh"
#include "cuda/sweep_one.cuh"

using namespace kernels;

namespace {

/* The blocks that fit in a multiprocessor's shared memory, of which each takes 1 KiB more than it uses. */
template <typename Solver>
constexpr int FITTING = (228 << 10) / (sizeof(typename Solver::Shared) + (1 << 10));
template <typename Solver> constexpr int RESIDENT = std::min(FITTING<Solver>, Solver::MOST_RESIDENT);

template <typename T, bool UPWARD, typename Solver>
__global__ __launch_bounds__(Solver::THREADS,
                             RESIDENT<Solver>) void sweep_kernel(const __grid_constant__ cs_sweep_args args,
                                                                 Tickets tickets) {
    extern __shared__ __align__(16) char memory[];
    const unsigned groups = tickets.copies / (unsigned)args.items;
    for (unsigned ticket; (ticket = tickets.draw_together()) < tickets.count; __syncthreads()) {
        const unsigned copy = ticket % tickets.copies;
        const cs_task task = tickets.task(args.wave, ticket);
        if (task.jobs == 0)
            continue;
        const cs_band *job = args.tables.bands + task.first_job + (UPWARD ? 0 : task.jobs - 1);
        cs_band next = *job;
        for (int left = task.jobs - 1; left >= 0; left--) {
            const int height = cs_band_height(next.pivots, next.left);
            const int width = UPWARD ? min(CS_BAND, next.cols - next.left) : height;
            const Band<T, UPWARD> own = {args, copy / groups, next, height, width};
            if (left > 0)
                next = *(job += UPWARD ? 1 : -1);
            if (own.width > 0)
                Solver::solve(own, *reinterpret_cast<typename Solver::Shared *>(memory),
                              copy % groups * Solver::VECTORS);
        }
    }
}

template <typename T, template <typename, bool> class Solver>
cs_status launch_sweep(cs_queue *queue, const cs_sweep_args &args, cs_error *err) {
    using Up = Solver<T, true>;
    const WaveKernel<cs_sweep_args> kernel = {
        "sweep_kernel", args.upward ? sweep_kernel<T, true, Up> : sweep_kernel<T, false, Solver<T, false>>,
        Up::THREADS, RESIDENT<Up>, sizeof(typename Up::Shared)};
    return kernel.launch(queue, args, args.items * cs_ceil_div(args.each, Up::VECTORS), nullptr, err);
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
