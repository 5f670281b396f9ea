/* Loops over a range of integers. */
#include "base/ranges.h"

/* A thread that is woken for fewer pieces arrives when they are done. */
#define PIECES_A_THREAD 3

typedef struct {
    cs_range_task task;
    void *arg;
    int64_t count, grain;
} range_loop;

static cs_status run_piece(void *arg, int64_t index, int thread, cs_error *err) {
    (void)thread;
    const range_loop *loop = arg;
    const int64_t first = index * loop->grain;
    return loop->task(loop->arg, first, cs_min(first + loop->grain, loop->count), err);
}

cs_status cs_for_ranges(cs_workers *workers, int64_t count, int64_t grain, cs_range_task task, void *arg,
                        cs_error *err) {
    range_loop loop = {task, arg, count, grain};
    const int64_t pieces = cs_ceil_div(count, grain);
    const int threads = (int)cs_clamp(pieces / PIECES_A_THREAD, 1, CS_MAX_THREADS);
    return cs_workers_run(workers, threads, pieces, run_piece, &loop, err);
}
