/* Choosing the team for a stack of small systems. Each dtype's kernels are compiled in a file of their own.
 */
#ifndef CS_CUDA_SMALL_LAUNCH_CUH
#define CS_CUDA_SMALL_LAUNCH_CUH

#include "cuda/small_system.cuh"

namespace kernels {

struct SmallLaunch {
    void (*kernel)(cs_small_args); /* NULL where none fits */
    int64_t blocks;
    int threads, shared_bytes;
    int64_t workspace;
};

template <typename Team> SmallLaunch launch_of(const cs_view &a, int multiprocessors) {
    if constexpr (Team::IS_BLOCK) {
        const int threads = (int)cs_round_up(a.rows, CS_WARP);
        const int64_t blocks = cs_min(a.count, multiprocessors * (int64_t)(Team::CROWD / threads));
        return {small_kernel<Team>, blocks, threads, Team::shared_bytes(threads),
                blocks * a.rows * padded_order(a.rows) * cs_dtype_size(a.dtype)};
    } else {
        constexpr int teams = Team::THREADS / Team::LANES;
        return {small_kernel<Team>, cs_ceil_div(a.count, teams), Team::THREADS,
                teams * Team::shared_bytes(Team::LANES), 0};
    }
}

/* A thread gives half of its registers to a column as long as the panel is wide. */
template <typename T> SmallLaunch small_launch(const cs_view &a, int multiprocessors, int most_shared_bytes) {
    using Wide = Team<T, 512, sizeof(T) <= 8 ? 32 : 16>;
    using Tall = Team<T, CS_MOST_SMALL_ORDER, 128 / sizeof(T)>;
    const auto fits = [&](const SmallLaunch &launch, int most_threads) {
        return launch.threads <= most_threads && launch.shared_bytes <= most_shared_bytes;
    };
    if (a.rows <= CS_WARP)
        return a.rows <= 4    ? launch_of<Team<T, 4>>(a, multiprocessors)
               : a.rows <= 8  ? launch_of<Team<T, 8>>(a, multiprocessors)
               : a.rows <= 16 ? launch_of<Team<T, 16>>(a, multiprocessors)
                              : launch_of<Team<T, 32>>(a, multiprocessors);
    const SmallLaunch wide = launch_of<Wide>(a, multiprocessors), tall = launch_of<Tall>(a, multiprocessors);
    return fits(wide, Wide::THREADS) ? wide : fits(tall, Tall::THREADS) ? tall : SmallLaunch{};
}

extern template SmallLaunch small_launch<float>(const cs_view &, int, int);
extern template SmallLaunch small_launch<double>(const cs_view &, int, int);
extern template SmallLaunch small_launch<Complex<float>>(const cs_view &, int, int);
extern template SmallLaunch small_launch<Complex<double>>(const cs_view &, int, int);

} // namespace kernels

#endif
