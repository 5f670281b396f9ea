/* The operations of backend/inverse_ops.h in CUDA. No sum depends on the order in which blocks run. */
#include "cuda/inverse_product.cuh"
#include "cuda/inverse_solve.cuh"

using namespace kernels;

namespace {

template <typename T>
__device__ void run_job(const cs_inverse_args &args, InverseShared<T> &shared, int64_t item, int32_t number) {
    const cs_inverse_job &job = shared.job;
    const bool copies = cs_inverse_start(&shared.front, job.row) >= shared.front.pivots;
    if (copies) {
        InverseTile<T>(args, shared, item).copy_from_parent();
    } else {
        if (job.row == job.col)
            InverseSolve<T>(args, shared, item).start_diagonal();
        if (job.row + 1 < cs_inverse_tiles(&shared.front))
            InverseProduct<T>(args, shared, item).subtract();
        InverseSolve<T>(args, shared, item).solve();
        InverseTile<T>(args, shared, item).store();
    }
    __syncthreads();
    InverseTile<T>(args, shared, item).announce(number);
    if (!copies)
        InverseTile<T>(args, shared, item).deliver(number);
}

template <typename T>
__global__ __launch_bounds__(TILE_THREADS,
                             RESIDENT<T>) void inverse_kernel(const __grid_constant__ cs_inverse_args args,
                                                              Tickets tickets) {
    extern __shared__ __align__(16) char memory[];
    InverseShared<T> &shared = *reinterpret_cast<InverseShared<T> *>(memory);
    for (unsigned ticket; (ticket = tickets.draw_together()) < tickets.count; __syncthreads()) {
        const cs_task task = tickets.task(args.wave, ticket);
        for (int32_t number = task.first_job; number < task.first_job + task.jobs; number++) {
            const cs_inverse_job *job = &args.tables.jobs[number];
            if (threadIdx.x < sizeof shared.front / sizeof(int32_t))
                ((int32_t *)&shared.front)[threadIdx.x] =
                    ((const int32_t *)&args.tables.fronts[job->front])[threadIdx.x];
            if (threadIdx.x == CS_WARP)
                shared.job = *job;
            __syncthreads();
            run_job(args, shared, ticket % tickets.copies, number);
            __syncthreads();
        }
    }
}

cs_status invert(cs_queue *queue, const cs_inverse_args *args, cs_error *err) {
    return with_type(args->dtype, [&](auto zero) {
        using T = decltype(zero);
        static_assert(sizeof(InverseShared<T>) + 16 <= 99 << 10, "what every supported GPU gives a block");
        const WaveKernel<cs_inverse_args> kernel = {"inverse_kernel", inverse_kernel<T>, TILE_THREADS,
                                                    RESIDENT<T>, sizeof(InverseShared<T>)};
        return kernel.launch(queue, *args, args->items, nullptr, err);
    });
}

__global__ void diagonal_kernel(const __grid_constant__ cs_diagonal_args args) {
    for (int64_t k = cs_thread_index(); k < args.items * args.band_count * CS_BAND; k += cs_thread_count()) {
        int64_t item = k / CS_BAND;
        const cs_band band = args.bands[cs_peel(item, args.band_count)];
        if (k % CS_BAND < cs_band_height(band.pivots, band.left))
            cs_read_diagonal(&args, item, &band, (int)(k % CS_BAND));
    }
}

cs_status diagonal(cs_queue *queue, const cs_diagonal_args *args, cs_error *err) {
    return cs_launch(queue, "diagonal_kernel", diagonal_kernel,
                     cs_blocks_for(args->items * args->band_count * CS_BAND), CS_BLOCK, 0, err, *args);
}

} // namespace

const cs_inverse_ops cs_cuda_inverse_ops = {invert, diagonal};
