/* The operation of backend/sweep_ops.h on the CPU. */
#include "cpu/tasks.h"
#include "cpu/typed.h"

static void run_band(const void *record, int64_t item, int32_t job) {
    const cs_sweep_args *args = record;
    cs_leaves_of(args->dtype)->sweep(args, item, &args->tables.bands[job]);
}

static cs_status sweep(cs_queue *queue, const cs_sweep_args *args, cs_error *err) {
    const cs_wave_work work = {args->wave,    args->items, cs_ceil_div(args->each, 4),
                               !args->upward, run_band,    args};
    return cs_run_wave(queue, &work, err);
}

const cs_sweep_ops cs_cpu_sweep_ops = {sweep};
