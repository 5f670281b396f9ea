/* The sweep, deferred. */
#include <string.h>

#include "strict.h"

static cs_status run_task(cs_queue *cpu, void *args, cs_error *err) {
    return strict.cpu->sweeps->sweep(cpu, args, err);
}

static cs_status run_sweep(cs_queue *cpu, void *record, cs_error *err) {
    cs_sweep_args *args = record;
    REACH_TABLE(args->tables.bands);
    REACH_TABLE(args->tables.position);
    REACH_TABLE(args->tables.inflow_start);
    REACH_TABLE(args->tables.inflow);
    REACH_TABLE(args->b_index);
    REACH_TABLE(args->x_index);
    reach_stack(&args->factor, args->dtype, args->items);
    reach_stack(&args->live, CS_FLOAT64, args->items);
    reach_stack(&args->exchange, CS_INT32, args->items);
    reach_stack(&args->b, args->dtype, args->items * args->each);
    reach_stack(&args->solution, args->dtype, args->items * args->each);
    reach_stack(&args->x, args->dtype, args->items * args->each);
    if (args->solution.data == args->b.data)
        strict_breach("a sweep's solution is its right-hand side");
    /* As a GPU does, so that nothing of an earlier sweep can stand in for a result. */
    if (strict_sound() && args->wave.first == 0)
        memset(args->solution.data, 0xff,
               (size_t)(args->items * args->each * args->solution.stride * cs_dtype_size(args->dtype)));
    return strict_run_wave(cpu, &args->wave, run_task, args, err);
}

static cs_status sweep(cs_queue *queue, const cs_sweep_args *args, cs_error *err) {
    return strict_defer(queue, "sweep", run_sweep, args, sizeof *args, err);
}

const cs_sweep_ops strict_sweep_ops = {sweep};
