/* Placing what the tasks of a list keep for a while in one workspace. No task waits for memory: it is used
 * again only by a later wave, and a wave ends once it has taken its share. */
#ifndef CS_FRONTAL_WORKSPACE_H
#define CS_FRONTAL_WORKSPACE_H

#include "frontal/tasks.h"

typedef struct {
    int64_t size, offset;
    int32_t first_task, last_task; /* that use it */
} cs_region;

/* For a list that is sorted but not cut. Sets the offsets, and marks the tasks that must open a wave. */
cs_status cs_place_regions(cs_task_list *list, cs_region *regions, int64_t count, int64_t *total,
                           cs_error *err);

#endif
