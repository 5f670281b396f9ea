/* Messages between the blocks of a thread-block cluster, which is the whole grid. Needs sm_90.
 *
 * A sender writes straight into the receiver's shared memory, and the hardware counts the bytes on a barrier
 * there. Every pointer is to the caller's own shared memory, and stands for the same place in another's. */
#ifndef CS_CUDA_CLUSTER_CUH
#define CS_CUDA_CLUSTER_CUH

#include "cuda/launch.cuh"

namespace cluster {

__device__ inline unsigned address_of(const void *pointer) {
    return (unsigned)__cvta_generic_to_shared(pointer);
}

__device__ inline unsigned address_in(unsigned block, const void *pointer) {
    unsigned address;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(address_of(pointer)), "r"(block));
    return address;
}

/* The same value, which the compiler must now keep in a register. It would read a block's number, or a shared
 * address, from a slow special register at each use. The whole warp calls it. */
__device__ inline unsigned pinned(unsigned value) {
    return __shfl_sync(CS_WHOLE_WARP, value, 0);
}

/* A barrier across the cluster, in two halves. It also orders global memory. */
__device__ inline void arrive() {
    asm volatile("barrier.cluster.arrive.aligned;" ::: "memory");
}

__device__ inline void wait() {
    asm volatile("barrier.cluster.wait.aligned;" ::: "memory");
}

__device__ inline void sync() {
    __syncthreads();
    arrive();
    wait();
}

/* Counts the bytes that arrive, round by round. */
struct Counter {
    uint64_t state;

    /* One thread calls it, and the cluster must pass a barrier before anyone sends. */
    __device__ void prepare() {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(address_of(this)) : "memory");
    }

    /* The whole block calls it, once for each round. */
    __device__ void await(unsigned round, unsigned bytes) {
        if (threadIdx.x == 0)
            asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address_of(this)),
                         "r"(bytes)
                         : "memory");
        for (unsigned arrived = 0; !arrived;)
            asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
                         "selp.u32 %0, 1, 0, p; }"
                         : "=r"(arrived)
                         : "r"(address_of(this)), "r"(round % 2)
                         : "memory");
    }
};

#define CS_SEND "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes"

/* Writes 4 or 8 bytes, or any multiple of 16. */
template <typename T> __device__ void send(unsigned block, T *place, const T &value, Counter *counter) {
    const unsigned to = address_in(block, place), tally = address_in(block, counter);
    unsigned words[sizeof(T) / 4];
    memcpy(words, &value, sizeof value);
    if constexpr (sizeof(T) == 4) {
        asm volatile(CS_SEND ".b32 [%0], %2, [%1];" ::"r"(to), "r"(tally), "r"(words[0]) : "memory");
    } else if constexpr (sizeof(T) == 8) {
        asm volatile(CS_SEND ".v2.b32 [%0], {%2, %3}, [%1];" ::"r"(to), "r"(tally), "r"(words[0]),
                     "r"(words[1])
                     : "memory");
    } else {
        static_assert(alignof(T) % 16 == 0);
#pragma unroll
        for (unsigned i = 0; i < sizeof(T) / 4; i += 4)
            asm volatile(CS_SEND ".v4.b32 [%0], {%2, %3, %4, %5}, [%1];" ::"r"(to + 4 * i), "r"(tally),
                         "r"(words[i]), "r"(words[i + 1]), "r"(words[i + 2]), "r"(words[i + 3])
                         : "memory");
    }
}

#undef CS_SEND

} // namespace cluster

#endif
