/* The operation of backend/sweep_ops.h on the CPU. */
#include "cpu/tasks.h"
#include "cpu/typed.h"

static cs_status sweep(cs_queue *queue, const cs_sweep_args *args, cs_error *err) {
    const cs_leaves *leaves = cs_leaves_of(args->dtype);
    const cs_wave_work work = {args->wave,
                               args->items,
                               cs_ceil_div(args->each, 4),
                               !args->upward,
                               args->each == 1 ? leaves->sweep_one : leaves->sweep_many,
                               args,
                               .in_postorder = true};
    return cs_run_wave(queue, &work, err);
}

const cs_sweep_ops cs_cpu_sweep_ops = {sweep};
