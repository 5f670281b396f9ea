/* Making and running the task lists of backend/tasks.h.
 *
 * Tasks are added in any legal order, each with the tick at which it could start on a device with no limit of
 * workers. Sorting by that interleaves the subtrees and puts look-ahead work first. The list is then cut into
 * waves, each short enough that Ctrl-C need not wait for it. */
#ifndef CS_FRONTAL_TASKS_H
#define CS_FRONTAL_TASKS_H

#include "backend/tasks.h"
#include "base/list.h"
#include "device/tables.h"
#include "frontal/pass.h"

typedef struct {
    int32_t start, ticks;
    float microseconds; /* that it takes one worker of a GPU */
    bool early;         /* all early tasks go before the others, and count their ticks apart */
    bool opens_wave;
} cs_task_timing;

typedef struct {
    int64_t end;
    double microseconds, span; /* of all its tasks, and from its first start to its last */
} cs_wave_timing;

/* Start it as {0}. */
typedef struct {
    CS_LIST(cs_task) tasks;
    CS_LIST(int32_t) waits;
    CS_LIST(cs_task_timing) timings;
    CS_LIST(cs_wave_timing) waves;
    int64_t longest_wave;
    double microseconds, elements; /* of the whole list. The second is as in cs_wave */
} cs_task_list;

/* The new task's number is cs_newest_task. */
cs_status cs_tasks_add(cs_task_list *list, int64_t first_job, int64_t jobs, cs_task_timing timing,
                       cs_error *err);
/* Makes the newest task wait for another, and start no sooner than that ends. */
cs_status cs_tasks_await(cs_task_list *list, int32_t other, cs_error *err);

static inline int32_t cs_newest_task(const cs_task_list *list) {
    return (int32_t)list->tasks.count - 1;
}

/* The tick at which a task that is not early may count on this one. */
static inline int32_t cs_task_end(const cs_task_list *list, int32_t task) {
    const cs_task_timing *timing = &list->timings.at[task];
    return timing->early ? 0 : timing->start + timing->ticks;
}

/* Puts the tasks in the order of their starts, which renumbers them. */
cs_status cs_tasks_sort(cs_task_list *list, cs_error *err);
/* Of a sorted list: the same tasks backwards, with each wait turned round. */
cs_status cs_tasks_reverse(const cs_task_list *list, cs_task_list *out, cs_error *err);
/* Ends the making of a sorted list. A tick lasts `tick` microseconds. */
cs_status cs_tasks_cut(cs_task_list *list, double tick, double elements, cs_error *err);
void cs_tasks_free(cs_task_list *list);

/* A wave with the list's addresses on the device, and no tasks yet. */
cs_wave cs_tasks_send(const cs_task_list *list, cs_sender *sender);

/* Calls `launch` for each wave, having moved `wave` on to it. `copies` of each task share the device. */
cs_status cs_tasks_run(const cs_task_list *list, cs_pass *pass, int64_t copies, cs_wave *wave,
                       cs_status (*launch)(cs_pass *pass, const void *args), const void *args);

#endif
