/* Threads that share a growing set of jobs, where a job may itself run parallel loops. A recursion thus uses
 * every core from its first call, when one job is all there is, to its last, when there are hundreds. */
#ifndef CS_BASE_CREW_H
#define CS_BASE_CREW_H

#include <stddef.h>

#include "base/scratch.h"
#include "base/workers.h"

typedef struct cs_crew cs_crew;

/* One thread of a crew, and the memory that is its own. */
typedef struct {
    cs_crew *crew;
    cs_workers *workers; /* for polling only */
    cs_scratch scratch;  /* rewound after each job and each piece of a loop */
    int32_t *slots;      /* a table that every user leaves as it found it: all zero */
} cs_hand;

typedef cs_status (*cs_job)(void *arg, cs_hand *hand, cs_error *err);
/* Handles `first` to `last` - 1. `first` is a multiple of the loop's grain. */
typedef cs_status (*cs_piece)(void *arg, int64_t first, int64_t last, cs_hand *hand, cs_error *err);

/* Runs `job` and all that it spawns on at most `threads` threads, each with a table of `slots` entries. After
 * a failure nothing further starts, and the first failure is returned. */
cs_status cs_crew_run(cs_workers *workers, int threads, int64_t slots, cs_job job, void *arg, cs_error *err);

/* Queues `job` with a copy of the `bytes` at `arg`. The job of the greatest `size` starts first. */
cs_status cs_crew_spawn(cs_hand *hand, cs_job job, const void *arg, size_t bytes, int64_t size,
                        cs_error *err);

/* Covers 0 to `count` - 1 in pieces of `grain`, with the help of any idle threads. */
cs_status cs_crew_for(cs_hand *hand, int64_t count, int64_t grain, cs_piece piece, void *arg, cs_error *err);

#endif
