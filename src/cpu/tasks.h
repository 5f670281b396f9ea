/* Running a wave of tasks on the CPU's workers. */
#ifndef CS_CPU_TASKS_H
#define CS_CPU_TASKS_H

#include "backend/tasks.h"
#include "cpu/cpu.h"

typedef void (*cs_job_run)(const void *args, int64_t item, int32_t job);

typedef struct {
    cs_wave wave;
    int64_t items;
    int64_t weight; /* multiplies the wave's elements */
    bool backwards; /* a task's jobs */
    cs_job_run run;
    const void *args;
    /* The jobs may also run in the order of their numbers, or backwards. That finishes a subtree while it is
     * in the cache, so it is what a thread on its own does. */
    bool in_postorder;
} cs_wave_work;

cs_status cs_run_wave(cs_queue *queue, const cs_wave_work *work, cs_error *err);

#endif
