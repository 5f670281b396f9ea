/* The operations of backend/qr_ops.h in CUDA. No sum depends on the order in which blocks run. */
#include "cuda/qr_reflect.cuh"
#include "cuda/qr_tensor_update.cuh"
#include "cuda/qr_tile.cuh"

using namespace kernels;

namespace {

/* Low tiles get small blocks, so that more fronts are at work at once. */
template <typename T> constexpr int LOW_WARPS = std::is_same_v<T, double> ? 2 : 4;
/* The blocks on a multiprocessor, with 128 registers for a thread, or in complex128 with all that it can
 * have. */
template <typename T, int WARPS> constexpr int RESIDENT = (sizeof(T) > 8 ? 8 : 16) / WARPS;

template <typename T, int WARPS> union FactorShared {
    TileShared<T, WARPS> tile;
    typename Update<T, WARPS>::Shared update;
};

/* By a few threads, from `first` on. */
template <typename Record> __device__ void copy_record(Record &to, const Record &from, unsigned first = 0) {
    if (const unsigned word = threadIdx.x - first; word < sizeof to / sizeof(int32_t))
        reinterpret_cast<int32_t *>(&to)[word] = reinterpret_cast<const int32_t *>(&from)[word];
}

template <typename T>
__device__ void read_job(const cs_factor_args &args, int index, int64_t item, Job<T> &own) {
    const cs_qr_job &job = args.tables.jobs[index];
    const cs_front &front = args.tables.fronts[job.front];
    copy_record(own.job, job);
    copy_record(own.front, front);
    if (job.tiles > 0)
        copy_record(own.tile, args.tables.tiles[job.first_tile], CS_WARP);
    if (threadIdx.x == 0) {
        own.item = item;
        own.work = item_of<T>(args.work, item) + front.work;
        own.q = item_of<T>(args.q, item);
    }
}

template <typename T, int WARPS>
__device__ void run_job(const cs_factor_args &args, Job<T> &own, FactorShared<T, WARPS> &shared) {
    constexpr int THREADS = WARPS * CS_WARP;
    const cs_front *fronts = args.tables.fronts;
    const cs_qr_job &job = own.job;
    if (job.parts & CS_CLEAR)
        clear<T, THREADS>(args, own);
    for (int c = job.parts & CS_TAKE_CHILDREN ? own.front.first_child : -1; c >= 0;) {
        const cs_front child = fronts[c];
        hand_on<T, THREADS>(args, own.item, child, own.front, child.pivots, cs_front_diagonal(&child));
        c = child.sibling;
    }
    for (int k = 0; k < job.tiles; k++) {
        if (k > 0) {
            __syncthreads();
            copy_record(own.tile, args.tables.tiles[job.first_tile + k]);
        }
        __syncthreads();
        if (job.parts & CS_FACTOR)
            reduce_tile(args, own, shared.tile);
        if (const int left = max(job.left, own.tile.left + own.tile.width); left < job.right) {
            __syncthreads();
            Update<T, WARPS>::run(own, left, job.right, shared.update);
        }
    }
    if (job.parts & CS_KEEP_R) {
        __syncthreads();
        store<T, THREADS>(args, own);
    }
    if (job.parts & CS_HAND_ON)
        hand_on<T, THREADS>(args, own.item, own.front, fronts[own.front.parent], job.top, job.bottom);
}

template <typename T, int WARPS>
__global__ __launch_bounds__(WARPS *CS_WARP, RESIDENT<T, WARPS>) void factor_kernel(
    const __grid_constant__ cs_factor_args args, Tickets tickets) {
    extern __shared__ __align__(16) char memory[];
    __shared__ Job<T> own;
    for (unsigned ticket; (ticket = tickets.draw_together()) < tickets.count; end_task(args.flags, ticket)) {
        const cs_task task = tickets.task(args.wave, ticket);
        const unsigned item = ticket % tickets.copies;
        if (task.jobs > 0)
            read_job(args, task.first_job, item, own);
        await_tasks(args.wave, task, args.flags, tickets.copies, item);
        for (int k = 1; k <= task.jobs; k++) {
            run_job(args, own, *reinterpret_cast<FactorShared<T, WARPS> *>(memory));
            if (k == task.jobs)
                break;
            __syncthreads();
            read_job(args, task.first_job + k, item, own);
            __syncthreads();
        }
    }
}

template <typename T, int WARPS>
cs_status launch_factor(cs_queue *queue, const cs_factor_args &args, cs_error *err) {
    const WaveKernel<cs_factor_args> kernel = {"factor_kernel", factor_kernel<T, WARPS>, WARPS * CS_WARP,
                                               RESIDENT<T, WARPS>, sizeof(FactorShared<T, WARPS>)};
    return kernel.launch(queue, args, args.items, args.flags, err);
}

cs_status factor(cs_queue *queue, const cs_factor_args *args, cs_error *err) {
    return with_type(args->dtype, [&](auto zero) {
        using T = decltype(zero);
        return (args->low ? launch_factor<T, LOW_WARPS<T>> : launch_factor<T, CS_TILE_BLOCKS>)(queue, *args,
                                                                                               err);
    });
}

template <typename T>
__global__ __launch_bounds__(CS_TILE_ROWS, RESIDENT<T, CS_TILE_BLOCKS>) void reflect_kernel(
    const __grid_constant__ cs_reflect_args args, Tickets tickets) {
    const unsigned groups = tickets.copies / (unsigned)args.items;
    for (unsigned ticket; (ticket = tickets.draw_together()) < tickets.count; end_task(args.flags, ticket)) {
        const cs_task task = tickets.task(args.wave, ticket);
        const unsigned copy = ticket % tickets.copies, first = copy % groups * REFLECTED_VECTORS;
        if (task.jobs == 0)
            await_tasks(args.wave, task, args.flags, tickets.copies, copy);
        for (int k = 0; k < task.jobs; k++) {
            Reflection<T> reflection;
            reflection.load(args, args.tables.tiles + task.first_job + (args.adjoint ? k : task.jobs - 1 - k),
                            copy / groups);
            if (k == 0)
                await_tasks(args.wave, task, args.flags, tickets.copies, copy);
            else
                __syncthreads();
            reflection.apply(first, cs_min(first + REFLECTED_VECTORS, args.each));
        }
    }
}

cs_status reflect(cs_queue *queue, const cs_reflect_args *args, cs_error *err) {
    return with_type(args->dtype, [&](auto zero) {
        using T = decltype(zero);
        const WaveKernel<cs_reflect_args> kernel = {"reflect_kernel", reflect_kernel<T>, CS_TILE_ROWS,
                                                    RESIDENT<T, CS_TILE_BLOCKS>, 0};
        return kernel.launch(queue, *args, args->items * cs_ceil_div(args->each, REFLECTED_VECTORS),
                             args->flags, err);
    });
}

} // namespace

const cs_qr_ops cs_cuda_qr_ops = {factor, reflect};
