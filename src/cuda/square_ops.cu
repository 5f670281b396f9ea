/* The operations of backend/square_ops.h in CUDA. No sum depends on the order in which blocks run. */
#include "cuda/square_pivots.cuh"
#include "cuda/square_product.cuh"
#include "cuda/square_rows.cuh"

using namespace kernels;

namespace {

template <typename T>
__device__ void run_job(const cs_square_args &args, SquareShared<T> &shared, int64_t item) {
    const cs_square_job &job = shared.job;
    Tile<T>(args, shared, item).assemble();
    if (min(job.top, job.pivots) > 0)
        Product<T>(args, shared, item).subtract();
    if (job.top < job.pivots && job.top == job.left)
        Pivoting<T>(args, shared, item).factor_tile();
    else if (job.top < job.pivots)
        Rows<T>(args, shared, item).solve();
    Rows<T>(args, shared, item).store();
}

template <typename T>
__global__ __launch_bounds__(TILE_THREADS,
                             RESIDENT<T>) void square_kernel(const __grid_constant__ cs_square_args args,
                                                             Tickets tickets) {
    constexpr int WORDS = sizeof(cs_square_job) / sizeof(int32_t);
    extern __shared__ __align__(16) char memory[];
    SquareShared<T> &shared = *reinterpret_cast<SquareShared<T> *>(memory);
    for (unsigned ticket; (ticket = tickets.draw_together()) < tickets.count; __syncthreads()) {
        const cs_task task = tickets.task(args.wave, ticket);
        const int32_t *words = (const int32_t *)(args.tables.jobs + task.first_job) + threadIdx.x;
        int32_t next = task.jobs > 0 && threadIdx.x < WORDS ? *words : 0;
        for (int left = task.jobs - 1; left >= 0; left--) {
            if (threadIdx.x < WORDS) {
                ((int32_t *)&shared.job)[threadIdx.x] = next;
                next = left > 0 ? *(words += WORDS) : 0;
            }
            __syncthreads();
            run_job(args, shared, ticket % tickets.copies);
        }
    }
}

cs_status factor(cs_queue *queue, const cs_square_args *args, cs_error *err) {
    return with_type(args->dtype, [&](auto zero) {
        using T = decltype(zero);
        static_assert(sizeof(SquareShared<T>) + 16 <= 99 << 10, "what every supported GPU gives a block");
        const WaveKernel<cs_square_args> kernel = {"square_kernel", square_kernel<T>, TILE_THREADS,
                                                   RESIDENT<T>, sizeof(SquareShared<T>)};
        return kernel.launch(queue, *args, args->items, nullptr, err);
    });
}

template <typename T>
__global__ void divide_kernel(const __grid_constant__ cs_divide_args args, unsigned parts) {
    const int64_t item = blockIdx.x / parts, k = (int64_t)(blockIdx.x % parts) * CS_BLOCK + threadIdx.x;
    if (k >= args.length * args.each)
        return;
    const InverseRow<T> row = ((const InverseRow<T> *)item_of<T>(args.inverse, item))[k / args.each];
    const T *from = item_of<T>(args.from, item, args.each) + k;
    const T own = *from, other = from[row.partner() * args.each];
    item_of<T>(args.to, item, args.each)[k] =
        plus_product(row.on * (args.conjugate ? conjugate(own) : own), row.before + row.after,
                     args.conjugate ? conjugate(other) : other);
}

cs_status divide(cs_queue *queue, const cs_divide_args *args, cs_error *err) {
    const int64_t parts = cs_ceil_div(args->length * args->each, CS_BLOCK);
    return with_type(args->dtype, [&](auto zero) {
        return cs_launch(queue, "divide_kernel", divide_kernel<decltype(zero)>, args->items * parts, CS_BLOCK,
                         0, err, *args, (unsigned)parts);
    });
}

} // namespace

const cs_square_ops cs_cuda_square_ops = {factor, divide};
