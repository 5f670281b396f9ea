/* Running a wave of tasks in one launch. Resident blocks draw tickets, and so wait only for blocks that have
 * started. */
#ifndef CS_CUDA_TASKS_CUH
#define CS_CUDA_TASKS_CUH

#include "backend/tasks.h"
#include "cuda/arithmetic.cuh"

namespace kernels {

/* Each task of the wave has `copies` tickets in a row. */
struct Tickets {
    unsigned *counter;
    unsigned copies, count;

    /* For one thread of the block. Every block draws one too many, and the last of those resets the counter.
     */
    __device__ unsigned draw() const {
        return atomicInc(counter, count + gridDim.x - 1);
    }

    /* For the whole block. */
    __device__ unsigned draw_together() const {
        __shared__ unsigned drawn;
        if (threadIdx.x == 0)
            drawn = draw();
        __syncthreads();
        return drawn;
    }

    __device__ cs_task task(const cs_wave &wave, unsigned ticket) const {
        return wave.tasks[wave.first + ticket / copies];
    }
};

/* For the whole block. `flags` is by ticket. */
__device__ inline void await_tasks(const cs_wave &wave, cs_task task, const int32_t *flags, unsigned copies,
                                   unsigned copy) {
    for (int k = threadIdx.x; k < task.waits; k += blockDim.x) {
        const int64_t other = wave.waits[task.first_wait + k] - wave.first;
        while (other >= 0 && !*(const volatile int32_t *)&flags[other * copies + copy])
            __nanosleep(20);
    }
    if (threadIdx.x < task.waits)
        asm volatile("fence.acq_rel.gpu;" ::: "memory");
    __syncthreads();
}

/* For the whole block. */
__device__ inline void end_task(int32_t *flags, unsigned ticket) {
    __syncthreads();
    if (threadIdx.x == 0)
        asm volatile("st.release.gpu.s32 [%0], 1;" ::"l"(flags + ticket) : "memory");
}

template <typename Args> struct WaveKernel {
    const char *name;
    void (*function)(Args, Tickets);
    int threads, resident; /* in a block, and the blocks on a multiprocessor */
    int shared_bytes;

    /* `flags`, if any, are zeroed first. */
    cs_status launch(cs_queue *queue, const Args &args, int64_t copies, int32_t *flags, cs_error *err) const {
        const int64_t count = cs_size_mul(args.wave.count, copies);
        if (count > INT32_MAX)
            return cs_cuda_status(cudaErrorInvalidConfiguration, name, err);
        Tickets tickets = {nullptr, (unsigned)copies, (unsigned)count};
        CS_CHECK(cs_queue_tickets(queue, &tickets.counter, err));
        if (flags)
            CS_CHECK(CS_CUDA(cudaMemsetAsync, flags, 0, count * sizeof *flags, queue->stream));
        const int64_t blocks = cs_min(count, (int64_t)queue->multiprocessors * resident);
        return cs_launch(queue, name, function, blocks, threads, shared_bytes, err, args, tickets);
    }
};

/* The compiler would keep all that follows from threadIdx.x for as long as the block lives, and spill it. */
__device__ inline int fresh_thread_index() {
    int index;
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
    __builtin_assume(index >= 0 && index < 1024);
    return index;
}

/* For a pointer that was read from shared memory. */
template <typename T> __device__ T *as_global(T *pointer) {
    __builtin_assume(__isGlobal(pointer));
    return pointer;
}

template <typename T> __device__ T *item_of(cs_stack stack, int64_t item, int64_t each = 1) {
    return static_cast<T *>(stack.data) + item * stack.stride * each;
}

/* Starts a copy into shared memory, or with `present` false of a zero. */
template <typename T> __device__ void start_copy(T *to, const T *from, bool present = true) {
    asm volatile(
        "cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"((unsigned)__cvta_generic_to_shared(to)),
        "l"(from), "n"(sizeof(T)), "r"(present ? (int)sizeof(T) : 0)
        : "memory");
}

/* For a whole warp: waits for its copies. */
__device__ inline void finish_copies() {
    asm volatile("cp.async.wait_all;" ::: "memory");
    __syncwarp();
}

} // namespace kernels

#endif
