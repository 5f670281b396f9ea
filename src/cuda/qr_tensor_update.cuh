/* The update in double precision, on the tensor cores.
 *
 * A warp has one block of the tile's rows, and works on the transpose of 16 columns of C at a time. A sum
 * then lies in the lanes just as the next product wants its left factor, so C is read once and stays in
 * registers. */
#ifndef CS_CUDA_QR_TENSOR_UPDATE_CUH
#define CS_CUDA_QR_TENSOR_UPDATE_CUH

#include "cuda/qr_update.cuh"
#include "cuda/tensor.cuh"

namespace kernels {

template <int WARPS> struct Update<double, WARPS> {
    static constexpr int SIDE = 8, GROUPS = CS_PANEL / SIDE, STRIP = 2 * SIDE;
    using Fragments = double[GROUPS][4];
    struct alignas(16) Shared {
        double v[WARPS][CS_PANEL][CS_PANEL];
        /* Each warp's share of CᵀV. Then the first has their sum, and the second that times T. */
        double partial[WARPS][GROUPS * 4][CS_WARP];
    };

    Shared &shared;
    double *c; /* the warp's first row */
    int pitch, rows, lane, warp;

    /* Which of a group's rows stands at index n of a product, and where V's entries lie in a row. Between
     * them, no read of V has a bank conflict. */
    __device__ static int group_row(int n) {
        return n % 2 * 4 + (n / 2 + n % 2 * 2) % 4;
    }
    __device__ double &v(int group, int row, int col_half, int col) const {
        return (&shared.v[warp][row][col ^ (row % 4 * 4)])[group * SIDE * CS_PANEL + col_half * STRIP];
    }

    template <typename Access> __device__ void for_strip(int left, int right, Access access) const {
        const int col = left + lane / 4;
#pragma unroll
        for (int e = 0; e < 2; e++) {
            const int row = group_row(lane % 4 * 2 + e);
            double *place = c + (int64_t)row * pitch + col;
#pragma unroll
            for (int g = 0; g < GROUPS; g++, place += (int64_t)SIDE * pitch)
#pragma unroll
                for (int h = 0; h < 2; h++)
                    access(g, 2 * h + e, row < rows - g * SIDE && col < right - h * SIDE, place + h * SIDE);
        }
    }

    __device__ void load(Fragments &strip, int left, int right) const {
        for_strip(left, right,
                  [&](int g, int k, bool present, double *place) { strip[g][k] = present ? *place : 0; });
    }

    __device__ void project(const Fragments &strip, Fragments &products) const {
#pragma unroll
        for (int k = 0; k < 2 * GROUPS; k++) {
            if (k == GROUPS && rows <= CS_PANEL / 2)
                return;
#pragma unroll
            for (int n = 0; n < GROUPS; n++)
                multiply_add(products[n], strip[k / 2][k % 2], strip[k / 2][2 + k % 2],
                             v(k / 2, group_row(lane % 4 * 2 + k % 2), n / 2, n % 2 * SIDE + lane / 4));
        }
    }

    /* Its result at (n, e) of lane 4 m + q is for column 8 n + 4 e + q of V. */
    __device__ void weigh(int n, const double (&triangle)[2 * GROUPS]) const {
        const auto &sums = shared.partial[0];
        double weights[4] = {};
#pragma unroll
        for (int k = 0; k < 2 * GROUPS; k++)
            if (k / 2 <= n)
                multiply_add(weights, sums[k / 2 * 4 + k % 2][lane], sums[k / 2 * 4 + 2 + k % 2][lane],
                             triangle[k]);
#pragma unroll
        for (int k = 0; k < 4; k++)
            shared.partial[1][4 * n + k][lane] = -weights[k];
    }

    __device__ void load_triangle(double (&triangle)[2 * GROUPS], int n, const double *t, int width) const {
        const int col = n * SIDE + lane / 4 % 2 * 4 + lane / 8;
#pragma unroll
        for (int k = 0; k < 2 * GROUPS; k++) {
            const int row = k / 2 * SIDE + lane % 4 * 2 + k % 2;
            triangle[k] = row <= col && col < width ? t[col * width + row] : 0;
        }
    }

    __device__ void subtract(Fragments &strip) const {
        const auto &weights = shared.partial[1];
#pragma unroll
        for (int k = 0; k < 2 * GROUPS; k++) {
            const double a = weights[k / 2 * 4 + k % 2][lane], below = weights[k / 2 * 4 + 2 + k % 2][lane];
#pragma unroll
            for (int g = 0; g < GROUPS; g++)
                multiply_add(strip[g], a, below, v(g, group_row(lane / 4), k / 4, k % 4 * 4 + lane % 4));
        }
    }

    __device__ void add_up(int blocks) const {
        for (int k = warp; k < GROUPS * 4; k += WARPS) {
            double sum = shared.partial[0][k][lane];
#pragma unroll
            for (int other = 1; other < WARPS; other++)
                sum += other < blocks ? shared.partial[other][k][lane] : 0;
            shared.partial[0][k][lane] = sum;
        }
        __syncthreads();
    }

    /* Made anew for each step, since what the compiler would keep from one to the next does not fit in
     * registers. */
    __device__ static Update of(const Job<double> &own, Shared &shared) {
        const int thread = fresh_thread_index(), warp = thread / CS_WARP, pitch = own.front.pitch;
        return {shared,
                as_global(own.work) + (int64_t)own.tile.top[warp] * pitch,
                pitch,
                min(CS_PANEL, own.tile.rows - warp * CS_PANEL),
                thread % CS_WARP,
                warp};
    }

    __device__ void start_reflectors(const Job<double> &own) const {
        const int width = own.tile.width;
        const double *from = as_global(own.q) + own.tile.q + warp * CS_PANEL * width + min(lane, width - 1);
        for (int group = 0; group < (rows > 0 ? GROUPS : 0); group++)
#pragma unroll
            for (int row = 0; row < SIDE; row++)
                start_copy(&v(group, row, 0, lane), from + min(group * SIDE + row, rows - 1) * width,
                           group * SIDE + row < rows && lane < width);
    }

    /* From the strip to the weights of V's columns, while the next strip is fetched. */
    __device__ void find_weights(const Job<double> &own, const Fragments &strip, Fragments &next, int left,
                                 int right) const {
        Fragments products = {};
        if (rows > 0)
            project(strip, products);
        __syncthreads();
#pragma unroll
        for (int k = 0; k < GROUPS * 4; k++)
            if (rows > 0)
                shared.partial[warp][k][lane] = products[k / 4][k % 4];
        const int width = own.tile.width;
        const double *t = as_global(own.q) + own.tile.q + own.tile.rows * width;
        double triangle[2 * GROUPS];
        load_triangle(triangle, warp, t, warp < GROUPS ? width : 0);
        load(next, left, right);
        __syncthreads();
        if (own.tile.rows > CS_PANEL)
            add_up((own.tile.rows + CS_PANEL - 1) / CS_PANEL);
        for (int n = warp; n < GROUPS; n += WARPS) {
            if (n > warp)
                load_triangle(triangle, n, t, width);
            weigh(n, triangle);
        }
        __syncthreads();
    }

    __device__ static void run(const Job<double> &own, int left, int right, Shared &shared) {
        Fragments strip, next;
        const Update first = of(own, shared);
        first.load(next, left, right);
        first.start_reflectors(own);
        finish_copies();
        for (; left < right; left += STRIP) {
            memcpy(strip, next, sizeof strip);
            of(own, shared).find_weights(own, strip, next, left + STRIP, right);
            if (const Update self = of(own, shared); self.rows > 0) {
                self.subtract(strip);
                self.for_strip(left, right, [&](int g, int k, bool present, double *place) {
                    if (present)
                        *place = strip[g][k];
                });
            }
        }
    }
};

} // namespace kernels

#endif
