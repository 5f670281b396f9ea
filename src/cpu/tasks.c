#include "cpu/tasks.h"

#include <sched.h>
#include <stdatomic.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "cpu/share.h"

/* A worker that waits spins, then yields its core, and then sleeps between looks. */
enum { SPIN_MICROSECONDS = 20, YIELD_MICROSECONDS = 1000, SLEEP_NANOSECONDS = 50000 };

/* Tickets count through the tasks of one item, and then of the next. */
typedef struct {
    const cs_wave_work *work;
    cs_workers *workers;
    int64_t grain;
    atomic_bool *done; /* by ticket. NULL where no piece waits for another */
} wave_loop;

static cs_status await(const wave_loop *loop, int64_t ticket, cs_error *err) {
    for (int64_t start = 0; !atomic_load_explicit(&loop->done[ticket], memory_order_acquire);) {
        const int64_t now = cs_microseconds();
        start = start ? start : now;
        CS_CHECK(cs_workers_poll(loop->workers, err));
        if (now - start < SPIN_MICROSECONDS)
            cs_relax();
        else if (now - start < YIELD_MICROSECONDS)
            sched_yield();
        else
            nanosleep(&(struct timespec){0, SLEEP_NANOSECONDS}, NULL);
    }
    return CS_OK;
}

static cs_status run_piece(void *arg, int64_t index, int thread, cs_error *err) {
    const wave_loop *loop = arg;
    const cs_wave_work *work = loop->work;
    const cs_wave *wave = &work->wave;
    const int64_t end = cs_min((index + 1) * loop->grain, work->items * wave->count);
    for (int64_t ticket = index * loop->grain; ticket < end; ticket++) {
        const int64_t item = ticket / wave->count;
        const cs_task *task = &wave->tasks[wave->first + ticket % wave->count];
        for (int32_t k = 0; loop->done && k < task->waits; k++)
            if (wave->waits[task->first_wait + k] >= wave->first)
                CS_CHECK(
                    await(loop, item * wave->count + wave->waits[task->first_wait + k] - wave->first, err));
        for (int32_t k = 0; k < task->jobs; k++)
            work->run(work->args, item, task->first_job + (work->backwards ? task->jobs - 1 - k : k));
        if (loop->done)
            atomic_store_explicit(&loop->done[ticket], true, memory_order_release);
        if (ticket % 16 == 15)
            CS_CHECK(cs_workers_poll(loop->workers, err));
    }
    return CS_OK;
}

/* Each thread has whole items. */
typedef struct {
    const cs_wave_work *work;
    cs_workers *workers;
    int64_t grain, first, end; /* the range of its jobs */
    bool *included;            /* by job from `first` on. NULL where the wave has them all */
} postorder_loop;

static cs_status run_items(void *arg, int64_t index, int thread, cs_error *err) {
    enum { JOBS_A_POLL = 64 };
    const postorder_loop *loop = arg;
    const cs_wave_work *work = loop->work;
    for (int64_t item = index * loop->grain; item < cs_min((index + 1) * loop->grain, work->items); item++)
        for (int64_t k = 0; k < loop->end - loop->first; k++) {
            const int64_t job = work->backwards ? loop->end - 1 - k : loop->first + k;
            if (!loop->included || loop->included[job - loop->first])
                work->run(work->args, item, (int32_t)job);
            if (k % JOBS_A_POLL == JOBS_A_POLL - 1)
                CS_CHECK(cs_workers_poll(loop->workers, err));
        }
    return CS_OK;
}

static cs_status run_in_postorder(cs_queue *queue, const cs_wave_work *work, int threads, int64_t cost,
                                  cs_error *err) {
    const cs_task *tasks = work->wave.tasks + work->wave.first, *end = tasks + work->wave.count;
    postorder_loop loop = {work, queue->workers, cs_grain_for(1, cost), .first = INT32_MAX};
    int64_t jobs = 0;
    for (const cs_task *task = tasks; task < end; task++)
        if (task->jobs > 0) {
            loop.first = cs_min(loop.first, task->first_job);
            loop.end = cs_max(loop.end, task->first_job + task->jobs);
            jobs += task->jobs;
        }
    if (jobs < loop.end - loop.first)
        CS_CHECK(CS_NEW_ZEROED(loop.included, loop.end - loop.first, err));
    for (const cs_task *task = tasks; loop.included && task < end; task++)
        for (int32_t k = 0; k < task->jobs; k++)
            loop.included[task->first_job + k - loop.first] = true;
    const cs_status status =
        cs_workers_run(queue->workers, threads, cs_ceil_div(work->items, loop.grain), run_items, &loop, err);
    cs_free(loop.included);
    return status;
}

cs_status cs_run_wave(cs_queue *queue, const cs_wave_work *work, cs_error *err) {
    const int64_t tasks = work->wave.count, cost = cs_size_mul(work->wave.elements, work->weight);
    const int wanted = cs_threads_for(cs_size_mul(work->items, cost));
    const int threads = wanted == 1 ? 1 : (int)cs_min(wanted, cs_workers_count(queue->workers));
    const bool whole_items = threads == 1 || work->items >= 2 * threads;
    if (whole_items && work->in_postorder)
        return run_in_postorder(queue, work, threads, cost, err);
    wave_loop loop = {work, queue->workers, .grain = cs_grain_for(tasks, cost)};
    if (threads > 1 && whole_items)
        loop.grain = cs_round_up(loop.grain, tasks);
    else if (threads > 1)
        CS_CHECK(CS_NEW_ZEROED(loop.done, work->items * tasks, err));
    const cs_status status = cs_workers_run(
        queue->workers, threads, cs_ceil_div(work->items * tasks, loop.grain), run_piece, &loop, err);
    cs_free(loop.done);
    return status;
}
