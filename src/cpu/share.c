#include "cpu/share.h"

typedef struct {
    cs_range_run run;
    const void *args;
    int64_t count, total, grain;
} range_loop;

static cs_status run_piece(void *arg, int64_t index, int thread, cs_error *err) {
    const range_loop *loop = arg;
    const int64_t end = cs_min((index + 1) * loop->grain, loop->total);
    for (int64_t at = index * loop->grain; at < end;) {
        const int64_t first = at % loop->count, length = cs_min(loop->count - first, end - at);
        loop->run(loop->args, at / loop->count, first, first + length);
        at += length;
    }
    return CS_OK;
}

cs_status cs_share_out(cs_queue *queue, cs_range_run run, const void *args, int64_t items, int64_t count,
                       int64_t cost, cs_error *err) {
    range_loop loop = {run, args, count, items * count, cs_grain_for(count, cost)};
    return cs_workers_run(queue->workers, cs_threads_for(items * cost), cs_ceil_div(loop.total, loop.grain),
                          run_piece, &loop, err);
}
