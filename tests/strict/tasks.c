/* Runs a wave of tasks in a seeded legal order. Each task in turn, shuffled, runs right after those that it
 * needs, and so as early as its waits allow: one that is missing shows. */
#include <stdlib.h>

#include "strict.h"

typedef struct {
    int64_t task;
    int32_t waits_seen;
} frame;

cs_status strict_run_wave(cs_queue *cpu, cs_wave *wave, strict_work run, void *args, cs_error *err) {
    const int64_t first = wave->first, count = wave->count;
    wave->tasks = strict_reach(wave->tasks, (first + count) * (int64_t)sizeof(cs_task));
    wave->waits = strict_reach(wave->waits, 0);
    int64_t *shuffled = calloc((size_t)count, sizeof *shuffled);
    frame *stack = calloc((size_t)count, sizeof *stack);
    bool *met = calloc((size_t)count, sizeof *met);
    for (int64_t k = 0; k < count; k++) {
        const int64_t other = (int64_t)strict_roll((uint64_t)k + 1);
        shuffled[k] = shuffled[other];
        shuffled[other] = k;
    }
    cs_status status = CS_OK;
    wave->count = 1;
    for (int64_t k = 0, depth = 0; (depth > 0 || k < count) && status == CS_OK && strict_sound();) {
        int64_t next = depth == 0 ? shuffled[k++] : -1;
        if (depth > 0) {
            frame *top = &stack[depth - 1];
            const cs_task *task = &wave->tasks[wave->first = first + top->task];
            if (top->waits_seen == task->waits) {
                status = run(cpu, args, err);
                depth--;
            } else if ((next = wave->waits[task->first_wait + top->waits_seen++] - first) >= top->task) {
                strict_breach("task %ld waits for a later one", (long)wave->first);
            }
        }
        if (next >= 0 && strict_sound() && !met[next]) {
            met[next] = true;
            stack[depth++] = (frame){next, 0};
        }
    }
    free(shuffled);
    free(stack);
    free(met);
    return status;
}
