/* The operations of backend/square_ops.h on the CPU. */
#include "cpu/tasks.h"
#include "cpu/typed.h"

static void run_job(const void *record, int64_t item, int32_t job) {
    const cs_square_args *args = record;
    cs_leaves_of(args->dtype)->make_tile(args, item, &args->tables.jobs[job]);
}

static cs_status factor(cs_queue *queue, const cs_square_args *args, cs_error *err) {
    const cs_wave_work work = {
        args->wave, args->items,         cs_dtype_is_complex(args->dtype) ? 4 : 1, false, run_job,
        args,       .in_postorder = true};
    return cs_run_wave(queue, &work, err);
}

static cs_status divide(cs_queue *queue, const cs_divide_args *args, cs_error *err) {
    return cs_share_out(queue, cs_leaves_of(args->dtype)->divide, args, args->items, args->length,
                        args->length * args->each, err);
}

const cs_square_ops cs_cpu_square_ops = {factor, divide};
