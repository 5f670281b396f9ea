/* Each front is one region of the workspace. */
#include "frontal/workspace.h"
#include "sparse/qr/plan.h"

static void find_lives(const cs_plan *plan, cs_region *fronts) {
    for (int32_t task = cs_newest_task(&plan->factoring); task >= 0; task--) {
        const cs_task *own = &plan->factoring.tasks.at[task];
        for (const cs_qr_job *job = plan->jobs.at + own->first_job;
             job < plan->jobs.at + own->first_job + own->jobs; job++) {
            fronts[job->front].first_task = task;
            fronts[job->front].last_task = (int32_t)cs_max(fronts[job->front].last_task, task);
            for (int32_t c = job->parts & CS_TAKE_CHILDREN ? plan->fronts[job->front].first_child : -1;
                 c >= 0; c = plan->fronts[c].sibling)
                fronts[c].last_task = task;
        }
    }
}

cs_status cs_plan_workspace(cs_plan *plan, cs_error *err) {
    const int32_t count = plan->analysis->node_count;
    cs_region *regions;
    CS_CHECK(CS_NEW_ZEROED(regions, count, err));
    for (int32_t f = 0; f < count; f++)
        regions[f].size = cs_round_up((int64_t)plan->fronts[f].rows * plan->fronts[f].pitch, 4);
    find_lives(plan, regions);
    const cs_status status = cs_place_regions(&plan->factoring, regions, count, &plan->work, err);
    for (int32_t f = 0; f < count; f++)
        plan->fronts[f].work = regions[f].offset;
    cs_free(regions);
    return status;
}
