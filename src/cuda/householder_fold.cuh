/* The backend's `fold`: Householder QR of a panel that stays in registers.
 *
 * A warp has 32 rows of the body, and a thread every other one of those in two columns, half a panel apart.
 * A body too tall for one block is shared by a team of them, which exchange one row of products for each
 * column. All add those in one order, so they make the same reflector. */
#ifndef CS_CUDA_HOUSEHOLDER_FOLD_CUH
#define CS_CUDA_HOUSEHOLDER_FOLD_CUH

#include "backend/householder_ops.h"
#include "backend/reflector.h"
#include "cuda/arithmetic.cuh"
#include "cuda/pending.cuh"

namespace kernels {

static_assert(CS_MOST_FOLDED == CS_WARP, "a lane stands for a column of a panel");

template <typename T> struct Fold {
    /* A thread holds 32 elements, which leaves a multiprocessor registers for so many threads. */
    static constexpr int MOST_THREADS = 4096 / sizeof(T);
    static constexpr int HALF = CS_WARP / 2, HELD = CS_WARP / 2;
    using Row = T[CS_WARP];

    struct alignas(16) WarpShared {
        T column[2][HELD + 2]; /* each half's part of the current one, padded onto other banks */
        Row products[2];       /* for odd and even columns in turn, so that each needs one barrier */
        Row gathered;          /* from the team */
    };

    static int shared_bytes(int threads, int64_t width) {
        return (int)(threads / CS_WARP * sizeof(WarpShared) + width * sizeof(Row));
    }

    WarpShared *shared;
    int warps, warp, lane;
    T a[2][HELD];

    __device__ int col(int side) const {
        return side * HALF + lane % HALF;
    }

    __device__ T *column() const {
        return shared[warp].column[lane / HALF];
    }

    template <typename Visit>
    __device__ void for_elements(const cs_view &body, int64_t item, int member, Visit visit) {
        const int top = (member * warps + warp) * CS_WARP + lane / HALF;
#pragma unroll
        for (int side = 0; side < 2; side++) {
            T *place = (T *)cs_view_at(&body, item, top, col(side));
            const int rows = col(side) < body.cols ? (int)body.rows - top : 0;
#pragma unroll
            for (int k = 0; k < HELD; k++)
                visit(side, a[side][k], 2 * k < rows, place + 2 * k);
        }
    }

    template <typename Pick> __device__ T sum_of_warps(Pick pick) const {
        T sums[4] = {};
#pragma unroll
        for (int other = 0; other < MOST_THREADS / CS_WARP; other++)
            if (other < warps)
                sums[other % 4] = sums[other % 4] + pick(shared[other])[lane];
        return (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }

    /* The product of column j, which is on side OWN, with the lane's column, over the block's rows. */
    template <int OWN> __device__ T multiply(int j) {
        __syncwarp();
        if (col(OWN) == j)
#pragma unroll
            for (int k = 0; k < HELD; k++)
                column()[k] = a[OWN][k];
        __syncwarp();
        T sums[2][2] = {};
#pragma unroll
        for (int k = 0; k < HELD; k++)
#pragma unroll
            for (int side = OWN; side < 2; side++)
                sums[side][k % 2] = plus_product(sums[side][k % 2], conjugate(column()[k]), a[side][k]);
        const T left = sums[0][0] + sums[0][1], right = sums[1][0] + sums[1][1];
        const bool is_right = lane & HALF;
        shared[warp].products[j % 2][lane] =
            (is_right ? right : left) + from_lane(is_right ? left : right, lane ^ HALF);
        __syncthreads();
        return sum_of_warps([&](const WarpShared &other) { return other.products[j % 2]; });
    }

    /* The same over the team's rows. Each member has a row of `posts`, which starts as pending. */
    __device__ T exchange(T product, Row *posts, int member, int team) {
        constexpr int AT_ONCE = 4;
        if (warp == 0)
            publish(&posts[member][lane], product);
        T sum = {};
        for (int first = warp; first < team; first += AT_ONCE * warps) {
            T terms[AT_ONCE];
            for (bool pending = true; pending;) {
                pending = false;
#pragma unroll
                for (int k = 0; k < AT_ONCE; k++)
                    terms[k] = first + k * warps < team ? peek(&posts[first + k * warps][lane]) : T{};
#pragma unroll
                for (int k = 0; k < AT_ONCE; k++)
                    pending |= is_pending(terms[k]);
            }
            sum = sum + ((terms[0] + terms[1]) + (terms[2] + terms[3]));
        }
        shared[warp].gathered[lane] = sum;
        __syncthreads();
        return sum_of_warps([](const WarpShared &other) { return other.gathered; });
    }

    /* Adds the current column, times each lane's factor, to that lane's column. */
    template <int OWN> __device__ void update(T factor) {
        const T factors[2] = {from_lane(factor, col(0)), from_lane(factor, col(1))};
#pragma unroll
        for (int k = 0; k < HELD; k++)
#pragma unroll
            for (int side = OWN; side < 2; side++)
                a[side][k] = plus_product(a[side][k], column()[k], factors[side]);
    }
};

template <typename T>
__global__ __launch_bounds__(Fold<T>::MOST_THREADS,
                             1) void fold_kernel(const __grid_constant__ cs_fold_args args, int team,
                                                 typename Fold<T>::Row *posts) {
    using Own = Fold<T>;
    extern __shared__ __align__(16) char memory[];
    Own own = {(typename Own::WarpShared *)memory,
               (int)blockDim.x / CS_WARP,
               (int)threadIdx.x / CS_WARP,
               (int)threadIdx.x % CS_WARP,
               {}};
    const int item = blockIdx.x / team, member = blockIdx.x % team, lane = own.lane;
    const int width = (int)args.head.rows, cols = (int)args.head.cols;
    const bool writes = member == 0 && own.warp == 0;
    T *head_column = (T *)cs_view_at(&args.head, item, 0, lane);

    /* Every member has read the head before it posts, and so before any of that is written. */
    auto *head = (typename Own::Row *)(own.shared + own.warps);
    own.for_elements(args.body, item, member,
                     [](int, T &element, bool present, T *place) { element = present ? *place : T{}; });
    for (int j = own.warp; j < width; j += own.warps)
        head[j][lane] = j <= lane && lane < cols ? head_column[j] : T{};

    T own_scale = narrow<T>(cs_make_element(1, 0));
    const auto eliminate = [&](auto side, int j) {
        T product = own.template multiply<decltype(side)::value>(j);
        if (team > 1)
            product = own.exchange(product, posts + (item * width + j) * team, member, team);
        const cs_reflector h =
            cs_make_reflector(DTYPE<T>, widen(head[j][j]), widen(from_lane(product, j)).re, -1);
        const T scale = narrow<T>(h.scale), tau = narrow<T>(h.tau);
        const T weight = conjugate(tau) * plus_product(head[j][lane], conjugate(scale), product);
        own.template update<decltype(side)::value>(lane > j ? -(scale * weight) : T{});
        own_scale = lane == j ? scale : own_scale;
        if (writes && j <= lane && lane < cols)
            head_column[j] = lane == j ? narrow<T>(h.beta) : head[j][lane] + -weight;
        if (writes && lane == j)
            *(T *)cs_view_at(&args.tau, item, j, 0) = tau;
    };
#pragma unroll 1
    for (int j = 0; j < min(width, Own::HALF); j++)
        eliminate(std::integral_constant<int, 0>(), j);
#pragma unroll 1
    for (int j = Own::HALF; j < width; j++)
        eliminate(std::integral_constant<int, 1>(), j);

    const T scales[2] = {from_lane(own_scale, own.col(0)), from_lane(own_scale, own.col(1))};
    own.for_elements(args.body, item, member, [&](int side, T &element, bool present, T *place) {
        if (present)
            *place = element * scales[side];
    });
}

} // namespace kernels

#endif
