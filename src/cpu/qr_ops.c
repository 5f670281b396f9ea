/* The operations of backend/qr_ops.h on the CPU. */
#include "cpu/tasks.h"
#include "cpu/typed.h"

static void run_job(const void *record, int64_t item, int32_t job) {
    const cs_factor_args *args = record;
    cs_leaves_of(args->dtype)->factor(args, item, &args->tables.jobs[job]);
}

static cs_status factor(cs_queue *queue, const cs_factor_args *args, cs_error *err) {
    const cs_wave_work work = {args->wave, args->items, cs_dtype_is_complex(args->dtype) ? 4 : 1,
                               false,      run_job,     .args = args};
    return cs_run_wave(queue, &work, err);
}

static void run_tile(const void *record, int64_t item, int32_t job) {
    const cs_reflect_args *args = record;
    cs_leaves_of(args->dtype)->reflect(args, item, &args->tables.tiles[job]);
}

static cs_status reflect(cs_queue *queue, const cs_reflect_args *args, cs_error *err) {
    const cs_wave_work work = {args->wave,     args->items, cs_ceil_div(args->each, 2),
                               !args->adjoint, run_tile,    .args = args};
    return cs_run_wave(queue, &work, err);
}

const cs_qr_ops cs_cpu_qr_ops = {factor, reflect};
