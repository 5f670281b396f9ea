/* The operations of Cholesky, LDL and LU, deferred. The CPU ignores the counters that a GPU waits on, so they
 * are kept here, and a job whose turn comes before they allow it is a breach. */
#include "strict.h"

typedef struct {
    int32_t *values;
    int64_t count;
} counter_list;

static int32_t *counter_at(counter_list counters, int64_t index) {
    static int32_t nowhere;
    if (index >= 0 && index < counters.count)
        return &counters.values[index];
    strict_breach("there is no counter %ld among %ld", (long)index, (long)counters.count);
    return &nowhere;
}

static void expect(counter_list counters, int64_t index, int64_t least, int64_t most) {
    const int32_t value = *counter_at(counters, index);
    if (value < least || value > most)
        strict_breach("a job that waits for counter %ld to reach %ld finds it at %d", (long)index,
                      (long)least, value);
}

static void count_job(const cs_square_args *args, counter_list counters, const cs_square_job *job) {
    /* A count beyond `needed` means that a GPU could have read the block before it was whole. */
    for (int32_t k = job->first_piece; k < job->first_piece + job->pieces; k++) {
        const cs_piece *piece = &args->tables.pieces[k];
        if (piece->needed > 0)
            expect(counters, piece->counter, piece->needed, piece->needed);
    }
    const int64_t tiles = cs_ceil_div(job->cols, CS_TILE), row = job->top / CS_TILE;
    const bool diagonal = job->top == job->left, eliminates = job->top < job->pivots;
    if (tiles > 1) {
        const int64_t above = cs_min(row, cs_ceil_div(job->pivots, CS_TILE)),
                      a = job->counters + 1 + (args->kind == CS_LU && !job->side) * tiles + row,
                      b = job->counters + 1 + job->side * tiles + job->left / CS_TILE;
        expect(counters, a, above + (eliminates && !diagonal), row + 1);
        expect(counters, b, above, above);
        *counter_at(counters, b) += eliminates;
        *counter_at(counters, a) += eliminates && diagonal && args->kind == CS_LU;
    }
    if (job->counted && job->block >= 0 && job->pivots < cs_min(job->top + CS_TILE, job->cols))
        ++*counter_at(counters, job->counters);
}

static cs_status run_task(cs_queue *cpu, void *record, cs_error *err) {
    const cs_square_args *args = record;
    const cs_task *task = &args->wave.tasks[args->wave.first];
    for (int64_t item = 0; item < args->items; item++) {
        const int64_t count = args->counters.stride;
        const counter_list counters = {count > 0 ? (int32_t *)args->counters.data + item * count : NULL,
                                       count};
        for (int32_t k = 0; k < task->jobs; k++)
            count_job(args, counters, &args->tables.jobs[task->first_job + k]);
    }
    return strict_sound() ? strict.cpu->square->factor(cpu, args, err) : CS_OK;
}

static cs_status run_factor(cs_queue *cpu, void *record, cs_error *err) {
    cs_square_args *args = record;
    REACH_TABLE(args->tables.jobs);
    REACH_TABLE(args->tables.pieces);
    REACH_TABLE(args->tables.parent_col);
    REACH_TABLE(args->tables.entries);
    REACH_ARRAY(args->reports, args->items);
    reach_stack(&args->values, args->dtype, args->items);
    reach_stack(&args->work, args->dtype, args->items);
    for (int side = 0; side < 2; side++)
        reach_stack(&args->factors[side], args->dtype, args->items);
    reach_stack(&args->pivots, args->dtype, args->items);
    reach_stack(&args->inverse, args->dtype, args->items);
    reach_stack(&args->exchange, CS_INT32, args->items);
    reach_stack(&args->counters, CS_INT32, args->items);
    return strict_run_wave(cpu, &args->wave, run_task, args, err);
}

static cs_status factor(cs_queue *queue, const cs_square_args *args, cs_error *err) {
    return strict_defer(queue, "factor", run_factor, args, sizeof *args, err);
}

static void reach_divide(cs_divide_args *args) {
    reach_stack(&args->inverse, args->dtype, args->items);
    reach_stack(&args->to, args->dtype, args->items * args->each);
    reach_stack(&args->from, args->dtype, args->items * args->each);
    if (args->length > 0 && args->to.data == args->from.data)
        strict_breach("a division by D is in place");
}

STRICT_DEFERRED(square, divide, reach_divide, cs_divide_args)

const cs_square_ops strict_square_ops = {factor, divide};
