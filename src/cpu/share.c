#include "cpu/share.h"

/* A piece is about 50 µs, and a thread is worth waking for two. */
enum { PIECE_COST = 1 << 15, PIECES_PER_THREAD = 2 };

typedef struct {
    cs_task_run run;
    const void *args;
    int64_t tasks, total, grain;
} task_loop;

static cs_status run_piece(void *arg, int64_t index, int thread, cs_error *err) {
    const task_loop *loop = arg;
    const int64_t end = cs_min((index + 1) * loop->grain, loop->total);
    for (int64_t at = index * loop->grain; at < end;) {
        const int64_t first = at % loop->tasks, count = cs_min(loop->tasks - first, end - at);
        loop->run(loop->args, at / loop->tasks, first, first + count);
        at += count;
    }
    return CS_OK;
}

cs_status cs_share_out(cs_queue *queue, cs_task_run run, const void *args, int64_t owners, int64_t tasks,
                       int64_t cost, cs_error *err) {
    task_loop loop = {run, args, tasks, owners * tasks, cs_max(PIECE_COST * tasks / (cost + 1), 1)};
    const int64_t pieces = cs_ceil_div(loop.total, loop.grain);
    const int64_t threads = cs_clamp(owners * cost / PIECE_COST / PIECES_PER_THREAD, 1, CS_MAX_THREADS);
    return cs_workers_run(queue->workers, (int)threads, pieces, run_piece, &loop, err);
}
