/* The fused operation on small systems on the CPU: runs of items, shared out among the workers. */
#include <pthread.h>

#include "base/alloc.h"
#include "cpu/dense_items.h"
#include "cpu/lapack.h"
#include "cpu/small.h"

typedef struct {
    const cs_small_args *args;
    int64_t run;
} item_loop;

static float gaussian[CS_MOST_SMALL_ORDER];

static void draw_gaussian(void) {
    for (int row = 0; row < CS_MOST_SMALL_ORDER; row++)
        gaussian[row] = (float)cs_gaussian(row);
}

static cs_small_leaf *leaf_of(cs_dtype dtype) {
    switch (dtype) {
    case CS_FLOAT32: return cs_small_float32;
    case CS_FLOAT64: return cs_small_float64;
    case CS_COMPLEX64: return cs_small_complex64;
    default: return cs_small_complex128;
    }
}

static cs_status serve_run(void *arg, int64_t index, int thread, cs_error *err) {
    const item_loop *loop = arg;
    const cs_view *a = &loop->args->a;
    void *room = cs_alloc(cs_small_room_bytes(a->dtype, a->rows), 1, err);
    if (!room)
        return CS_NO_HOST_MEMORY;
    for (int64_t item = index * loop->run; item < cs_min((index + 1) * loop->run, a->count); item++)
        if (leaf_of(a->dtype)(loop->args, item, gaussian, room))
            __atomic_store_n(&loop->args->alarm[item / cs_alarm_items(a->count)], true, __ATOMIC_RELAXED);
    cs_free(room);
    return CS_OK;
}

static cs_status workspace(cs_queue *queue, const cs_view *a, int64_t *bytes, cs_error *err) {
    *bytes = 0;
    return CS_OK;
}

static cs_status serve(cs_queue *queue, const cs_small_args *args, cs_error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const int64_t n = args->a.rows;
    const bool calls_lapack = n > CS_MOST_PLAIN_ORDER && !args->factored;
    if (calls_lapack)
        CS_CHECK(cs_require_lapack(err));
    pthread_once(&once, draw_gaussian);
    item_loop loop = {args, cs_items_a_task(n * (n + args->x.cols))};
    const int threads = calls_lapack && n * n >= CS_SERIAL_BLAS_ELEMENTS ? 1 : CS_MAX_THREADS;
    return cs_workers_run(queue->workers, threads, cs_ceil_div(args->a.count, loop.run), serve_run, &loop,
                          err);
}

const cs_small_ops cs_cpu_small_ops = {workspace, serve};
