/* The operations of QR, deferred. */
#include "strict.h"

static void reach_tables(cs_qr_tables *tables) {
    REACH_TABLE(tables->jobs);
    REACH_TABLE(tables->fronts);
    REACH_TABLE(tables->tiles);
    REACH_TABLE(tables->slot);
    REACH_TABLE(tables->parent_col);
    REACH_TABLE(tables->parent_row);
    REACH_TABLE(tables->entry_source);
    REACH_TABLE(tables->entry_target);
}

static cs_status run_factor_task(cs_queue *cpu, void *record, cs_error *err) {
    const cs_factor_args *args = record;
    const cs_task *task = &args->wave.tasks[args->wave.first];
    for (int32_t k = 0; k < task->jobs; k++) {
        const cs_qr_job *job = &args->tables.jobs[task->first_job + k];
        for (int32_t index = job->first_tile; index < job->first_tile + job->tiles; index++) {
            const cs_tile *tile = &args->tables.tiles[index];
            if (tile->width < 1 || tile->width > CS_PANEL || tile->rows < tile->width ||
                tile->rows > (args->low ? CS_LOW_TILE_ROWS : CS_TILE_ROWS))
                strict_breach("a tile of %d by %d does not fit a thread block", tile->rows, tile->width);
        }
    }
    return strict_sound() ? strict.cpu->qr->factor(cpu, args, err) : CS_OK;
}

static cs_status run_factor(cs_queue *cpu, void *record, cs_error *err) {
    cs_factor_args *args = record;
    reach_tables(&args->tables);
    strict_reach(args->flags, args->wave.count * args->items * (int64_t)sizeof *args->flags);
    reach_stack(&args->values, args->dtype, args->items);
    reach_stack(&args->work, args->dtype, args->items);
    reach_stack(&args->q, args->dtype, args->items);
    reach_stack(&args->r, args->dtype, args->items);
    reach_stack(&args->live, CS_FLOAT64, args->items);
    reach_stack(&args->left, CS_FLOAT64, args->items);
    return strict_run_wave(cpu, &args->wave, run_factor_task, args, err);
}

static cs_status factor(cs_queue *queue, const cs_factor_args *args, cs_error *err) {
    return strict_defer(queue, "factor", run_factor, args, sizeof *args, err);
}

static cs_status run_reflect_task(cs_queue *cpu, void *args, cs_error *err) {
    return strict.cpu->qr->reflect(cpu, args, err);
}

static cs_status run_reflect(cs_queue *cpu, void *record, cs_error *err) {
    cs_reflect_args *args = record;
    reach_tables(&args->tables);
    strict_reach(args->flags, args->wave.count * args->items * args->each * (int64_t)sizeof *args->flags);
    reach_stack(&args->q, args->dtype, args->items);
    reach_stack(&args->vectors, args->dtype, args->items * args->each);
    return strict_run_wave(cpu, &args->wave, run_reflect_task, args, err);
}

static cs_status reflect(cs_queue *queue, const cs_reflect_args *args, cs_error *err) {
    return strict_defer(queue, "reflect", run_reflect, args, sizeof *args, err);
}

const cs_qr_ops strict_qr_ops = {factor, reflect};
