/* Places the fronts in the workspace. No task waits for memory: it is used again only by a later wave, and a
 * wave ends once it has taken its share. */
#include "base/tune.h"
#include "sparse/qr/plan.h"

/* In elements: what is not worth the end of a wave, and the share of the fronts' own peak that a wave takes.
 */
#define LEAST_SHARE CS_TUNE("LEAST_SHARE", 1 << 22)
#define SHARES_A_PEAK CS_TUNE("SHARES", 3)

typedef struct {
    int64_t start, end;
    int32_t last_task;
} region;

typedef struct {
    region *old, *fresh, *spare; /* of earlier waves and of this one, each by address */
    int64_t olds, freshes;
    int64_t next_old, address; /* where the search for room goes on */
} allocator;

static int64_t size_of(const cs_front *front) {
    return cs_round_up((int64_t)front->rows * front->pitch, 4);
}

static int64_t take(allocator *self, int64_t size, int32_t last_task) {
    while (self->next_old < self->olds && self->address + size > self->old[self->next_old].start)
        self->address = self->old[self->next_old++].end;
    self->fresh[self->freshes++] = (region){self->address, self->address + size, last_task};
    return (self->address += size) - size;
}

/* Keeps the regions that `task` or a later one needs. */
static void open_wave(allocator *self, int64_t task) {
    region *kept = self->spare;
    int64_t count = 0;
    for (int64_t old = 0, fresh = 0; old < self->olds || fresh < self->freshes;) {
        const bool is_old =
            fresh == self->freshes || (old < self->olds && self->old[old].start < self->fresh[fresh].start);
        kept[count] = is_old ? self->old[old++] : self->fresh[fresh++];
        count += kept[count].last_task >= task;
    }
    *self = (allocator){kept, self->fresh, self->old, .olds = count};
}

static void find_lives(const cs_plan *plan, int32_t *first, int32_t *last) {
    for (int32_t task = cs_newest_task(&plan->factoring); task >= 0; task--) {
        const cs_task *own = &plan->factoring.tasks.at[task];
        for (const cs_qr_job *job = plan->jobs.at + own->first_job;
             job < plan->jobs.at + own->first_job + own->jobs; job++) {
            first[job->front] = task;
            last[job->front] = (int32_t)cs_max(last[job->front], task);
            for (int32_t c = job->parts & CS_TAKE_CHILDREN ? plan->fronts[job->front].first_child : -1;
                 c >= 0; c = plan->fronts[c].sibling)
                last[c] = task;
        }
    }
}

/* `change` is by task, with one more, and zeroed. */
static int64_t peak_of(const cs_plan *plan, const int32_t *first, const int32_t *last, int64_t *change) {
    for (int32_t f = 0; f < plan->analysis->node_count; f++) {
        change[first[f]] += size_of(&plan->fronts[f]);
        change[last[f] + 1] -= size_of(&plan->fronts[f]);
    }
    int64_t live = 0, peak = 0;
    for (int64_t task = 0; task < plan->factoring.tasks.count; task++)
        peak = cs_max(peak, live += change[task]);
    return peak;
}

static void place_fronts(cs_plan *plan, allocator *memory, int32_t *first, const int32_t *last,
                         int64_t share) {
    const cs_task_list *list = &plan->factoring;
    int64_t taken = 0;
    for (int32_t task = 0; task < list->tasks.count; task++) {
        if ((list->timings.at[task].opens_wave |= taken > share)) {
            open_wave(memory, task);
            taken = 0;
        }
        const cs_task *own = &list->tasks.at[task];
        for (const cs_qr_job *job = plan->jobs.at + own->first_job;
             job < plan->jobs.at + own->first_job + own->jobs; job++) {
            if (first[job->front] != task)
                continue;
            cs_front *front = &plan->fronts[job->front];
            front->work = take(memory, size_of(front), last[job->front]);
            plan->work = cs_max(plan->work, memory->address);
            taken += size_of(front);
        }
    }
}

cs_status cs_plan_workspace(cs_plan *plan, cs_error *err) {
    const int64_t count = plan->analysis->node_count;
    int32_t *first = NULL;
    int64_t *change = NULL;
    region *regions = NULL;
    cs_status status;
    CS_TRY(CS_NEW_ZEROED(first, 2 * count, err));
    CS_TRY(CS_NEW_ZEROED(change, plan->factoring.tasks.count + 1, err));
    CS_TRY(CS_NEW(regions, 3 * count, err));
    int32_t *last = first + count;
    find_lives(plan, first, last);
    const int64_t share = cs_max(peak_of(plan, first, last, change) / SHARES_A_PEAK, LEAST_SHARE);
    place_fronts(plan, &(allocator){regions, regions + count, .spare = regions + 2 * count}, first, last,
                 share);
done:
    cs_free(first);
    cs_free(change);
    cs_free(regions);
    return status;
}
