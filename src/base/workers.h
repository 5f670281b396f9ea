/* A team of threads that serves one call at a time, and that call's cancellation. */
#ifndef CS_BASE_WORKERS_H
#define CS_BASE_WORKERS_H

#include <stdbool.h>
#include <stdint.h>

#include "base/status.h"

enum { CS_MAX_THREADS = 64 };

typedef struct cs_workers cs_workers;

/* Asked a few times a second, on the calling thread only, whether the call should stop. */
typedef struct {
    bool (*should_stop)(void *arg);
    void *arg;
} cs_watch;

/* One piece of a parallel loop. `thread` is below the loop's thread count, no two running tasks share it,
 * and 0 is the caller. */
typedef cs_status (*cs_loop_body)(void *arg, int64_t index, int thread, cs_error *err);

/* Threads start when a loop first needs them. */
cs_status cs_workers_create(cs_workers **out, cs_error *err);
void cs_workers_destroy(cs_workers *workers);

/* Starts a call on this thread. `watch` may be empty. */
void cs_workers_begin(cs_workers *workers, cs_watch watch);

/* In the functions below, NULL is a team of the caller alone that is never cancelled. */

/* The threads a loop may use: the caller's CPU affinity, capped by CUSOLVEPY_NUM_THREADS. */
int cs_workers_count(cs_workers *workers);

/* Runs tasks 0 to count - 1 on at most `threads` threads, handing them out in order, and returns when all
 * have ended. After a failure or a cancellation no further task starts, and the first failure is returned.
 * Fewer threads may take part, down to the caller alone, so a task must never wait for a later one. Loops do
 * not nest. */
cs_status cs_workers_run(cs_workers *workers, int threads, int64_t count, cs_loop_body task, void *arg,
                         cs_error *err);

/* Something else for the caller to do while helpers start on a loop. It must not run a loop itself. */
typedef struct {
    cs_status (*run)(void *arg, cs_error *err);
    void *arg;
} cs_aside;

/* As cs_workers_run, but the caller first runs `aside`, if it is not empty. */
cs_status cs_workers_run_beside(cs_workers *workers, int threads, int64_t count, cs_loop_body task, void *arg,
                                cs_aside aside, cs_error *err);

/* CS_CANCELLED once the call should stop. Any thread of the call may ask; it costs a clock read. */
cs_status cs_workers_poll(cs_workers *workers, cs_error *err);

#endif
