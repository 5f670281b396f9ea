/* The jobs of each front, and the stages of a plan in turn. */
#include "sparse/square/plan.h"

#include "base/alloc.h"

/* Elements of the factors and one contribution block: 256 GiB in single precision. */
#define MOST_ELEMENTS ((int64_t)1 << 36)

static int64_t jobs_of(const cs_square_plan *plan, const cs_node *node) {
    const int64_t tiles = cs_tiles_of(node->cols),
                  rows = node->parent < 0 ? cs_tiles_of(node->pivots) : tiles;
    return cs_tile_job(tiles, cs_square_sides(plan), rows, rows, 0);
}

static void measure(cs_square_plan *plan) {
    const cs_analysis *analysis = plan->analysis;
    const int sides = cs_square_sides(plan);
    int64_t cols = 0;
    for (int32_t f = 0; f < analysis->node_count; f++) {
        const cs_node *node = &analysis->nodes[f];
        const double all = node->pivots + cs_handed_on(node), left = cs_handed_on(node);
        plan->first_job[f + 1] = cs_size_add(plan->first_job[f], jobs_of(plan, node));
        plan->flops += sides * (all * all * all - left * left * left) / 3;
        plan->work = cs_max(plan->work, sides * cs_triangle(cs_handed_on(node)));
        cols += node->cols;
    }
    plan->oversized = cs_size_add(cs_size_mul(sides, analysis->r_entries), plan->work) > MOST_ELEMENTS ||
                      cs_max(cols, plan->first_job[analysis->node_count]) >= INT32_MAX / 2;
}

static void shape_jobs(cs_square_plan *plan) {
    const int sides = cs_square_sides(plan);
    cs_square_job *next = plan->jobs;
    int64_t factor = 0;
    for (int32_t f = 0; f < plan->analysis->node_count; f++) {
        const cs_node *node = &plan->analysis->nodes[f];
        cs_square_job job = {factor, .first_pivot = node->first_pivot, .pivots = node->pivots,
                             .cols = node->cols, .counters = (int32_t)plan->counters};
        for (; next < plan->jobs + plan->first_job[f + 1]; job.top += CS_TILE)
            for (job.left = job.top; job.left < job.cols; job.left += CS_TILE)
                for (job.side = 0; job.side < (job.left == job.top ? 1 : sides); job.side++)
                    *next++ = job;
        factor += cs_band_rows(node->cols, node->pivots);
        plan->counters += 1 + (node->cols > CS_TILE ? sides * cs_tiles_of(node->cols) : 0);
    }
}

static cs_status make_tables(cs_square_plan *plan, cs_workers *workers, cs_error *err) {
    const cs_analysis *analysis = plan->analysis;
    CS_CHECK(cs_columns_create(analysis, workers, &plan->columns, err));
    CS_CHECK(cs_sweep_plan_create(analysis, &plan->columns, &plan->sweeps, err));
    CS_CHECK(CS_NEW(plan->jobs, plan->first_job[analysis->node_count], err));
    shape_jobs(plan);
    CS_CHECK(cs_square_plan_assembly(plan, workers, err));
    return cs_square_plan_tasks(plan, workers, err);
}

cs_status cs_square_plan_create(const cs_analysis *analysis, cs_square_kind kind, cs_workers *workers,
                                cs_square_plan **out, cs_error *err) {
    cs_square_plan *plan = NULL;
    cs_status status;
    CS_TRY(CS_NEW(plan, 1, err));
    *plan = (cs_square_plan){.analysis = analysis, .kind = kind};
    CS_TRY(CS_NEW_ZEROED(plan->first_job, analysis->node_count + 1, err));
    measure(plan);
    if (!plan->oversized)
        CS_TRY(make_tables(plan, workers, err));
    *out = plan;
    plan = NULL;
done:
    cs_square_plan_destroy(plan);
    return status;
}

void cs_square_plan_destroy(cs_square_plan *plan) {
    if (!plan)
        return;
    cs_free(plan->first_job);
    cs_free(plan->jobs);
    cs_free(plan->pieces);
    cs_free(plan->entries);
    cs_tasks_free(&plan->factoring);
    cs_sweep_plan_free(&plan->sweeps);
    cs_columns_free(&plan->columns);
    cs_free(plan);
}
