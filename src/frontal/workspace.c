#include "frontal/workspace.h"

#include "base/tune.h"

/* In elements: what is not worth the end of a wave, and the share of the regions' own peak that a wave takes.
 */
#define LEAST_SHARE CS_TUNE("LEAST_SHARE", 1 << 22)
#define SHARES_A_PEAK CS_TUNE("SHARES", 3)

typedef struct {
    int64_t start, end;
    int32_t last_task;
} span;

typedef struct {
    span *old, *fresh, *spare; /* of earlier waves and of this one, each by address */
    int64_t olds, freshes;
    int64_t next_old, address; /* where the search for room goes on */
} allocator;

static void place(allocator *self, cs_region *region) {
    while (self->next_old < self->olds && self->address + region->size > self->old[self->next_old].start)
        self->address = self->old[self->next_old++].end;
    self->fresh[self->freshes++] = (span){self->address, self->address + region->size, region->last_task};
    region->offset = self->address;
    self->address += region->size;
}

/* Keeps the regions that `task` or a later one needs. */
static void open_wave(allocator *self, int64_t task) {
    span *kept = self->spare;
    int64_t count = 0;
    for (int64_t old = 0, fresh = 0; old < self->olds || fresh < self->freshes;) {
        const bool is_old =
            fresh == self->freshes || (old < self->olds && self->old[old].start < self->fresh[fresh].start);
        kept[count] = is_old ? self->old[old++] : self->fresh[fresh++];
        count += kept[count].last_task >= task;
    }
    *self = (allocator){kept, self->fresh, self->old, .olds = count};
}

/* By task. */
typedef struct {
    int64_t change; /* in the size of the regions that are in use */
    int64_t first;  /* one more than a region that it is the first to use, or 0 */
} task_needs;

cs_status cs_place_regions(cs_task_list *list, cs_region *regions, int64_t count, int64_t *total,
                           cs_error *err) {
    task_needs *needs = NULL;
    span *lists = NULL;
    cs_status status;
    CS_TRY(CS_NEW_ZEROED(needs, list->tasks.count + 1, err));
    int64_t used = 0;
    /* Until it is placed, a region's offset links it to the next with the same first task. */
    for (int64_t k = count - 1; k >= 0; k--) {
        task_needs *own = &needs[regions[k].first_task];
        regions[k].offset = regions[k].size > 0 ? own->first : 0;
        own->first = regions[k].size > 0 ? k + 1 : own->first;
        used += regions[k].size > 0;
        own->change += regions[k].size;
        needs[regions[k].last_task + 1].change -= regions[k].size;
    }
    int64_t live = 0, peak = 0, taken = 0;
    for (int64_t task = 0; task < list->tasks.count; task++)
        peak = cs_max(peak, live += needs[task].change);

    const int64_t share = cs_max(peak / SHARES_A_PEAK, LEAST_SHARE);
    CS_TRY(CS_NEW(lists, 3 * used, err));
    allocator memory = {lists, lists + used, .spare = lists + 2 * used};
    *total = 0;
    for (int64_t task = 0; task < list->tasks.count; task++) {
        if ((list->timings.at[task].opens_wave |= taken > share)) {
            open_wave(&memory, task);
            taken = 0;
        }
        for (int64_t next = needs[task].first; next > 0;) {
            cs_region *region = &regions[next - 1];
            next = region->offset;
            place(&memory, region);
            *total = cs_max(*total, memory.address);
            taken += region->size;
        }
    }
done:
    cs_free(needs);
    cs_free(lists);
    return status;
}
