/* The threads that serve one small system, a row or a column to each, and their shared memory. */
#ifndef CS_CUDA_SMALL_TEAM_CUH
#define CS_CUDA_SMALL_TEAM_CUH

#include <cuda_pipeline_primitives.h>
#include <string.h>

#include "cuda/arithmetic.cuh"

namespace kernels {

/* Reductions across a warp in one instruction, and tensor cores for double precision. */
#if __CUDA_ARCH__ >= 800
constexpr bool HAS_AMPERE = true;
#else
constexpr bool HAS_AMPERE = false;
#endif

/* What one load can fetch. */
template <typename T> struct alignas(16) Piece {
    static constexpr int COUNT = 16 / sizeof(T);
    T entries[COUNT];
};

/* Copies entries between registers and shared memory, where they start a piece if ALIGNED. */
template <bool ALIGNED, typename T, int COUNT> __device__ void read_run(T (&to)[COUNT], const T *from) {
    using Unit = std::conditional_t<ALIGNED, Piece<T>, T>;
#pragma unroll
    for (int i = 0; i < COUNT; i += sizeof(Unit) / sizeof(T)) {
        const Unit unit = *(const Unit *)(from + i);
        memcpy(&to[i], &unit, sizeof unit);
    }
}

template <bool ALIGNED, typename T, int COUNT>
__device__ void write_run(T *to, const T (&from)[COUNT], int first = 0) {
    using Unit = std::conditional_t<ALIGNED, Piece<T>, T>;
    constexpr int STEP = sizeof(Unit) / sizeof(T);
#pragma unroll
    for (int i = first / STEP * STEP; i < COUNT; i += STEP) {
        Unit unit;
        memcpy(&unit, &from[i], sizeof unit);
        *(Unit *)(to + i) = unit;
    }
}

/* Sizes order as their bits do, with NaN last. Among equals the first position wins, as in LAPACK. */
struct alignas(16) Claim {
    unsigned high, low;
    int position;
};

template <int LANES> __device__ unsigned most_of(unsigned value) {
    constexpr bool at_once = LANES == CS_WARP && HAS_AMPERE;
#if __CUDA_ARCH__ >= 800
    if (at_once)
        value = __reduce_max_sync(CS_WHOLE_WARP, value);
#endif
#pragma unroll
    for (int distance = 1; distance < (at_once ? 1 : LANES); distance *= 2)
        value = max(value, __shfl_xor_sync(CS_WHOLE_WARP, value, distance));
    return value;
}

/* A mask of the lanes with the best claim among each LANES. The leading bits nearly always decide. */
template <int LANES> __device__ unsigned best_lanes(const Claim &claim) {
    bool best = claim.high == most_of<LANES>(claim.high);
    const unsigned mask = __ballot_sync(CS_WHOLE_WARP, best);
    if (__builtin_expect(LANES == CS_WARP ? !(mask & (mask - 1)) : __popc(mask) == CS_WARP / LANES, true))
        return mask;
    best &= claim.low == most_of<LANES>(best ? claim.low : 0);
    const unsigned earliness = ~(unsigned)claim.position;
    return __ballot_sync(CS_WHOLE_WARP, best & (earliness == most_of<LANES>(best ? earliness : 0)));
}

template <int LANES, typename Real> __device__ Real from_member(Real value, int member) {
    return __shfl_sync(CS_WHOLE_WARP, value, member, LANES);
}

template <int LANES, typename Real> __device__ Complex<Real> from_member(Complex<Real> value, int member) {
    return {from_member<LANES>(value.re, member), from_member<LANES>(value.im, member)};
}

/* Calls use(i, get(i), true) for each i below `count`, with BATCH loads in flight. The last batch is filled
 * up by repeating the last i, with false: a condition would let the compiler wait for each load in turn. */
template <int BATCH, typename Get, typename Use> __device__ void in_batches(int count, Get get, Use use) {
#pragma unroll 1
    for (int first = 0; first < count; first += BATCH) {
        decltype(get(0)) values[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            values[i] = get((unsigned)min(first + i, count - 1));
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            use((unsigned)min(first + i, count - 1), values[i], first + i < count);
    }
}

/* Starts a copy from global to shared memory, which takes no register. */
template <typename T> __device__ void start_copy(T *to, const T *from) {
    __pipeline_memcpy_async(to, from, sizeof(T));
}

/* Waits for those of the warp. */
__device__ inline void finish_copies() {
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncwarp();
}

/* With MEMBERS up to a warp, the panel holds the whole matrix, and the teams of a warp keep in step. With
 * more, a team is a block of up to so many threads, and the panel holds PANEL_WIDTH columns of a matrix in
 * global memory. */
template <typename Element, int MEMBERS, int PANEL_WIDTH = MEMBERS> struct Team {
    using T = Element;
    static constexpr bool IS_BLOCK = MEMBERS > CS_WARP;
    static constexpr int WIDTH = PANEL_WIDTH, LANES = IS_BLOCK ? CS_WARP : MEMBERS;
    /* The padding spreads a column of the panel over the banks. */
    static constexpr int STRIDE = WIDTH + (IS_BLOCK ? Piece<T>::COUNT : 1);
    /* The columns that are factored in registers at once. */
    static constexpr int STRIP = WIDTH < 8 ? WIDTH : IS_BLOCK || WIDTH == 8 || sizeof(T) > 8 ? 8 : 16;
    static constexpr int BATCH = IS_BLOCK ? WIDTH / 2 : 4;
    static constexpr int MOST_COLUMNS = 4, MOST_REDUCED_BYTES = 32;
    static constexpr int THREADS = IS_BLOCK ? MEMBERS : 64;
    /* The threads that a multiprocessor should hold, which bounds their registers. */
    static constexpr int CROWD = IS_BLOCK                      ? MEMBERS
                                 : sizeof(T) > 8               ? 512
                                 : sizeof(T) > 4 && WIDTH > 16 ? 640
                                                               : 768;

    /* A warp's best row. */
    struct Offer {
        Claim claim;
        T entries[STRIP];
    };

    static constexpr int KNOWN_BYTES = IS_BLOCK ? 2 * WIDTH * MOST_COLUMNS * sizeof(T) : 0;

    __host__ __device__ static constexpr int shared_bytes(int size) {
        const int each_warp = IS_BLOCK ? 2 * sizeof(Offer) + MOST_REDUCED_BYTES : 0;
        const int each_row = STRIDE * sizeof(T) + (IS_BLOCK ? 3 : 2) * sizeof(short);
        /* An odd number of pieces, so that the teams of a warp start in different banks. */
        return (KNOWN_BYTES + size / LANES * each_warp + size * each_row + 15) / 16 * 16 | 16;
    }

    const int n;
    const int size = IS_BLOCK ? blockDim.x : MEMBERS;
    const int rank = IS_BLOCK ? threadIdx.x : threadIdx.x % MEMBERS;
    const int lane = rank % LANES, warp = rank / LANES, warps = size / LANES;

    T *known; /* two sets of WIDTH rows of a solution */
    char *reduced;
    Offer *offers; /* two for each warp */
    T *panel;
    short *order;   /* the stored row that is each row of the factors */
    short *pivots;  /* counted from 0 */
    short *holders; /* the row of the panel that is each of its rows of the factors */

    __device__ Team(int order_of_matrix, char *shared) : n(order_of_matrix) {
        known = (T *)(shared + (IS_BLOCK ? 0 : threadIdx.x / MEMBERS * shared_bytes(MEMBERS)));
        reduced = (char *)known + KNOWN_BYTES;
        offers = (Offer *)(reduced + (IS_BLOCK ? warps * MOST_REDUCED_BYTES : 0));
        panel = (T *)(offers + (IS_BLOCK ? 2 * warps : 0));
        order = (short *)(panel + size * STRIDE);
        pivots = order + size;
        holders = IS_BLOCK ? pivots + size : order;
    }

    __device__ void sync() const {
        if constexpr (IS_BLOCK)
            __syncthreads();
        else
            __syncwarp();
    }

    /* The mask of the team's lanes in this warp. */
    __device__ unsigned lanes() const {
        return CS_WHOLE_WARP >> (CS_WARP - LANES) << (threadIdx.x % CS_WARP - lane);
    }

    __device__ bool any(bool value) const {
        if constexpr (IS_BLOCK)
            return __syncthreads_or(value);
        else
            return __ballot_sync(CS_WHOLE_WARP, value) & lanes();
    }

    /* For a value on which a team agrees: whether it holds for any team that keeps in step with this one. */
    __device__ bool any_in_step(bool value) const {
        return IS_BLOCK ? value : __any_sync(CS_WHOLE_WARP, value);
    }

    /* Combines the members' values, in a fixed order. */
    template <typename Value, typename Combine> __device__ Value reduce(Value value, Combine combine) const {
        static_assert(sizeof value <= MOST_REDUCED_BYTES);
#pragma unroll 1
        for (int distance = 1; distance < LANES; distance *= 2) {
            unsigned words[sizeof value / sizeof(unsigned)];
            memcpy(words, &value, sizeof value);
#pragma unroll
            for (unsigned &word : words)
                word = __shfl_xor_sync(CS_WHOLE_WARP, word, distance);
            Value other;
            memcpy(&other, words, sizeof value);
            value = combine(value, other);
        }
        if constexpr (IS_BLOCK) {
            Value *values = (Value *)reduced;
            if (lane == 0)
                values[warp] = value;
            sync();
            value = values[0];
#pragma unroll 1
            for (int other = 1; other < warps; other++)
                value = combine(value, values[other]);
            sync();
        }
        return value;
    }
};

/* A matrix whose rows stay where they were stored, whatever the pivots. */
template <typename Team> struct Stored {
    using T = typename Team::T;
    T *data;
    int row_step, col_step;
    const short *order;

    __device__ T &operator()(int row, int col) const {
        return data[order[row] * row_step + col * col_step];
    }
};

} // namespace kernels

#endif
