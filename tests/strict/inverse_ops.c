/* Selected inversion, deferred. The CPU ignores the counters that a GPU waits on, so they are kept here, and
 * a job whose turn comes before they allow it is a breach. */
#include "backend/inverse_ops.h"
#include "strict.h"

static void count_job(const cs_inverse_args *args, int32_t *flags, int32_t number) {
    const cs_inverse_job *job = &args->tables.jobs[number];
    const cs_inverse_front *front = &args->tables.fronts[job->front];
    const int32_t tiles = cs_inverse_tiles(front), sides = args->triangles.kind == CS_LU ? 2 : 1;
    const bool copies = cs_inverse_start(front, job->row) >= front->pivots;
    int32_t *counts = flags + args->tables.job_count;
    if (copies && front->parent_jobs > 0 && counts[front->parent] != front->parent_jobs)
        strict_breach("job %d copies from a front that is not finished", number);
    for (int32_t k = job->row + 1; !copies && front->first_job >= 0 && k < tiles; k++)
        if (!flags[front->first_job + cs_inverse_job_of(tiles, sides, k, job->col, job->side)])
            strict_breach("job %d reads tile %d of its column too soon", number, k);
    flags[number] = 1;
    counts[job->front]++;
}

static cs_status run_task(cs_queue *cpu, void *record, cs_error *err) {
    const cs_inverse_args *args = record;
    const cs_task *task = &args->wave.tasks[args->wave.first];
    for (int64_t item = 0; item < args->items; item++)
        for (int32_t k = 0; k < task->jobs; k++)
            count_job(args, (int32_t *)args->counters.data + item * args->counters.stride,
                      task->first_job + k);
    return strict_sound() ? strict.cpu->inverse->invert(cpu, args, err) : CS_OK;
}

static cs_status run_invert(cs_queue *cpu, void *record, cs_error *err) {
    cs_inverse_args *args = record;
    REACH_TABLE(args->tables.fronts);
    REACH_ARRAY(args->tables.jobs, args->tables.job_count + 1);
    REACH_TABLE(args->tables.entries);
    REACH_TABLE(args->tables.parent_col);
    for (int side = 0; side < 2; side++) {
        reach_stack(&args->triangles.factors[side], args->dtype, args->items);
        reach_stack(&args->exponents[side], CS_INT32, args->items);
    }
    reach_stack(&args->triangles.inverse, args->dtype, args->items);
    reach_stack(&args->triangles.exchange, CS_INT32, args->items);
    reach_stack(&args->work, args->dtype, args->items);
    reach_stack(&args->out, args->dtype, args->items);
    reach_stack(&args->counters, CS_INT32, args->items);
    return strict_run_wave(cpu, &args->wave, run_task, args, err);
}

static cs_status invert(cs_queue *queue, const cs_inverse_args *args, cs_error *err) {
    return strict_defer(queue, "invert", run_invert, args, sizeof *args, err);
}

static void reach_diagonal(cs_diagonal_args *args) {
    REACH_ARRAY(args->bands, args->band_count);
    REACH_TABLE(args->order);
    reach_stack(&args->factor, args->dtype, args->items);
    reach_stack(&args->exponents, CS_INT32, args->items);
    reach_stack(&args->diagonal, args->dtype, args->items);
    reach_stack(&args->scales, CS_FLOAT64, args->items);
}

STRICT_DEFERRED(inverse, diagonal, reach_diagonal, cs_diagonal_args)

const cs_inverse_ops strict_inverse_ops = {invert, diagonal};
