/* Choosing a column's pivot among rows that a cluster holds in registers.
 *
 * Each block finds its best row and sends it to all blocks, and each picks the pivot from what it has
 * received: one message a column, and no barrier across the cluster. The time is all latency, so every
 * instruction here counts. */
#ifndef CS_CUDA_ELECTION_CUH
#define CS_CUDA_ELECTION_CUH

#include "cuda/arithmetic.cuh"
#include "cuda/cluster.cuh"
#include "cuda/panel_shape.cuh"

namespace kernels {

/* The position of a row that has been a pivot, or lies past the end. */
constexpr unsigned RETIRED = INT32_MAX;

/* Sizes order as their bits do, with NaN last. Among equals the first position wins, as in LAPACK. */
struct alignas(16) Bid {
    unsigned low, high, position, row;
};

/* A retired row bids by its thread's number: below any live row, and in a tie with none in the block. */
template <typename T> __device__ Bid bid_of(T entry, unsigned position, unsigned row) {
    decltype(pivot_size(entry)) size;
    if constexpr (std::is_floating_point_v<T>)
        size = entry; /* the mask below drops the sign sooner */
    else
        size = pivot_size(entry);
    unsigned low = 0, high;
    if constexpr (sizeof size == 4) {
        high = __float_as_uint(size);
    } else {
        low = __double2loint(size);
        high = __double2hiint(size);
    }
    return {low, position == RETIRED ? threadIdx.x * CS_WARP : (high & INT32_MAX) + MOST_THREADS * CS_WARP,
            position, row};
}

__device__ inline bool beats(const Bid &a, const Bid &b) {
    const uint64_t mine = (uint64_t)a.high << 32 | a.low, theirs = (uint64_t)b.high << 32 | b.low;
    return (mine > theirs) | ((mine == theirs) & (a.position < b.position));
}

/* The lane with the best bid, among the first `count`. The others repeat one of those. The leading bits
 * nearly always decide: then the first and the last lane that have the best of them are the same. */
__device__ inline unsigned best_lane(Bid bid, unsigned count) {
    constexpr unsigned LAST = CS_WARP - 1;
    const unsigned lane = threadIdx.x & (count - 1), key = (bid.high & ~LAST) | lane;
    const unsigned last = __reduce_max_sync(CS_WHOLE_WARP, key);
    if (__builtin_expect((__reduce_max_sync(CS_WHOLE_WARP, key ^ LAST) ^ LAST) == last, true))
        return last & LAST;
    bool alive = bid.high == __reduce_max_sync(CS_WHOLE_WARP, bid.high);
    alive &= bid.low == __reduce_max_sync(CS_WHOLE_WARP, alive ? bid.low : 0);
    alive &= bid.position == __reduce_min_sync(CS_WHOLE_WARP, alive ? bid.position : UINT32_MAX);
    return __reduce_max_sync(CS_WHOLE_WARP, alive ? lane : 0);
}

/* Lives in shared memory. Two inboxes suffice: nobody sends column k + 2 before hearing of k + 1 from every
 * block, each of which had by then finished with k. */
template <typename T, int WIDTH> struct Election {
    static constexpr int PER_PIECE = sizeof(uint4) / sizeof(T), PIECES = WIDTH / PER_PIECE;
    static_assert(PIECES >= 2 && PIECES <= CS_WARP);

    struct Candidate {
        Bid bid;
        T entry;
    };
    struct Offer {
        Bid bid;
        Divisor<T> divisor;
    };
    union Row {
        T entries[WIDTH];
        uint4 pieces[PIECES];
    };
    struct Pivot {
        const Offer &offer;
        const T (&entries)[WIDTH];
        bool is_ours; /* a thread of this block holds the row */
    };

    alignas(128) Row rows[2][MOST_BLOCKS];
    Row outbox;
    Offer offers[2][MOST_BLOCKS];
    Candidate candidates[2][MOST_THREADS / CS_WARP];
    cluster::Counter counters[2];

    /* Neighbouring lanes write neighbouring pieces, which travel together. */
    __device__ void send_row(unsigned self, unsigned turn, unsigned pieces) {
        const unsigned lane = threadIdx.x % CS_WARP, piece = lane % PIECES;
        const uint4 held = outbox.pieces[piece];
        if (piece >= pieces || (PIECES * LEAST_BLOCKS < CS_WARP && lane / PIECES >= gridDim.x))
            return;
#pragma unroll
        for (unsigned first = 0; first < MOST_BLOCKS; first += CS_WARP / PIECES) {
            if (first == LEAST_BLOCKS && gridDim.x == LEAST_BLOCKS)
                return;
            cluster::send(first + lane / PIECES, &rows[turn][self].pieces[piece], held, &counters[turn]);
        }
    }

    /* Under a zero pivot all entries are zero, and any divisor will do. */
    __device__ void send_offer(unsigned self, unsigned turn, const Candidate &best) {
        const Offer offer = {best.bid, Divisor<T>(pivot_size(best.entry) == 0 ? T{1} : best.entry)};
        if (threadIdx.x % CS_WARP < gridDim.x)
            cluster::send(threadIdx.x % CS_WARP, &offers[turn][self], offer, &counters[turn]);
    }

    /* The whole cluster calls it, for `column` = 0, 1, 2 and so on. `self` is the block's number. A thread's
     * rows are `row` and every 32nd after it. They compete on their first entry, and only their first `live`
     * entries travel. */
    template <int ROWS>
    __device__ Pivot elect(const T (&entries)[ROWS][WIDTH], const unsigned (&positions)[ROWS], unsigned row,
                           unsigned self, unsigned column, int live) {
        const unsigned lane = threadIdx.x % CS_WARP, warp = threadIdx.x / CS_WARP,
                       warps = blockDim.x / CS_WARP;
        const unsigned turn = column % 2, pieces = (unsigned)(live + PER_PIECE - 1) / PER_PIECE;
        Candidate own[ROWS];
#pragma unroll
        for (int r = 0; r < ROWS; r++)
            own[r] = {bid_of(entries[r][0], positions[r], row + r * CS_WARP), entries[r][0]};
#pragma unroll
        for (int apart = 1; apart < ROWS; apart *= 2)
#pragma unroll
            for (int r = 0; r < ROWS; r += 2 * apart)
                if (beats(own[r + apart].bid, own[r].bid))
                    own[r] = own[r + apart];
        const bool leads_warp = best_lane(own[0].bid, CS_WARP) == lane;
        if (leads_warp) {
            candidates[turn][warp].bid = own[0].bid;
            candidates[turn][warp].entry = own[0].entry;
        }
        __syncthreads();

        /* The best warp sends the row, while the next works out the reciprocal. */
        const Bid rival = candidates[turn][min(lane, warps - 1)].bid;
        const Candidate neighbour = candidates[turn][warp ? warp - 1 : warps - 1];
        const bool lost = __any_sync(CS_WHOLE_WARP, beats(rival, candidates[turn][warp].bid));
        const bool neighbour_lost = __any_sync(CS_WHOLE_WARP, beats(rival, neighbour.bid));
        if (!lost) {
#pragma unroll
            for (int r = 0; r < ROWS; r++)
                if (leads_warp && (ROWS == 1 || own[0].bid.row == row + r * CS_WARP))
#pragma unroll
                    for (int j = 0; j < WIDTH; j++)
                        outbox.entries[j] = entries[r][j];
            __syncwarp();
            send_row(self, turn, pieces);
        }
        if (!neighbour_lost)
            send_offer(self, turn, neighbour);
        counters[turn].await(column / 2, gridDim.x * (sizeof(Offer) + pieces * sizeof(uint4)));
        __syncwarp();
        const unsigned block = best_lane(offers[turn][lane & (gridDim.x - 1)].bid, gridDim.x);
        return {offers[turn][block], rows[turn][block].entries, block == self};
    }
};

} // namespace kernels

#endif
