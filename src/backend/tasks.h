/* Task lists, which is how a backend gets the work on a tree of fronts.
 *
 * A task is a run of jobs, done in turn, and waits only for tasks that come before it in the list. So workers
 * that take tasks in order cannot deadlock, however few of them run at once. What a job is depends on the
 * operation. Each item of a stack has its own copy of every task.
 *
 * In the sweeps and the square factorizations, the order of the jobs' own numbers is legal too within a wave.
 * A lone thread follows that, as it keeps to the cache. */
#ifndef CS_BACKEND_TASKS_H
#define CS_BACKEND_TASKS_H

#include "backend/vector_ops.h"

typedef struct {
    int32_t first_job, jobs;
    int32_t first_wait, waits;
} cs_task;

/* The part of a list that one operation runs. The tasks before it have ended. */
typedef struct {
    const cs_task *tasks;
    const int32_t *waits;
    int64_t first, count;
    int64_t elements; /* its cost on a CPU for one vector or item, counted in elements read from memory */
} cs_wave;

#endif
