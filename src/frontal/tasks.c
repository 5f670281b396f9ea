#include "frontal/tasks.h"

#include <math.h>

#include "base/ranges.h"

/* A wave should end within this time on a small GPU, which runs so many tasks at once. */
#define WAVE_MICROSECONDS 1e5
enum { WORKERS = 64 };
/* A wait is dropped if it repeats one of the last few. */
enum { REMEMBERED_WAITS = 8 };

static cs_status refuse_length(cs_error *err) {
    return CS_FAIL(err, CS_NO_HOST_MEMORY, "the factorization would have more than 2^31 tasks");
}

cs_status cs_tasks_add(cs_task_list *list, int64_t first_job, int64_t jobs, cs_task_timing timing,
                       cs_error *err) {
    if (cs_max(list->tasks.count, first_job + jobs) >= INT32_MAX || timing.start > INT32_MAX / 4)
        return refuse_length(err);
    const cs_task task = {(int32_t)first_job, (int32_t)jobs, (int32_t)list->waits.count, 0};
    CS_CHECK(CS_PUSH(list->timings, timing, err));
    return CS_PUSH(list->tasks, task, err);
}

cs_status cs_tasks_await(cs_task_list *list, int32_t other, cs_error *err) {
    cs_task *task = &list->tasks.at[cs_newest_task(list)];
    for (int64_t k = 1; k <= cs_min(task->waits, REMEMBERED_WAITS); k++)
        if (list->waits.at[list->waits.count - k] == other)
            return CS_OK;
    cs_task_timing *own = &list->timings.at[cs_newest_task(list)], *before = &list->timings.at[other];
    if (own->early == before->early)
        own->start = (int32_t)cs_max(own->start, before->start + before->ticks);
    if (list->waits.count == INT32_MAX || own->start > INT32_MAX / 4)
        return refuse_length(err);
    task->waits++;
    return CS_PUSH(list->waits, other, err);
}

cs_status cs_tasks_sort(cs_task_list *list, cs_error *err) {
    const int64_t count = list->tasks.count;
    int64_t last[2] = {0}, *next = NULL;
    int32_t *number = NULL;
    cs_task *tasks = NULL;
    cs_task_timing *timings = NULL;
    cs_status status;
    for (const cs_task_timing *own = list->timings.at; own < list->timings.at + count; own++)
        last[own->early] = cs_max(last[own->early], own->start);
    CS_TRY(CS_NEW_ZEROED(next, last[0] + last[1] + 2, err));
    CS_TRY(CS_NEW(number, count, err));
    CS_TRY(CS_NEW(tasks, count, err));
    CS_TRY(CS_NEW(timings, count, err));
    for (cs_task_timing *own = list->timings.at; own < list->timings.at + count; own++) {
        own->start += own->early ? 0 : (int32_t)last[1] + 1;
        next[own->start]++;
    }
    cs_running_sum(next, last[0] + last[1] + 2);
    for (int64_t k = 0; k < count; k++) {
        number[k] = (int32_t)next[list->timings.at[k].start]++;
        tasks[number[k]] = list->tasks.at[k];
        timings[number[k]] = list->timings.at[k];
    }
    for (int64_t k = 0; k < list->waits.count; k++)
        list->waits.at[k] = number[list->waits.at[k]];
    if (count > 0) {
        memcpy(list->tasks.at, tasks, (size_t)count * sizeof *tasks);
        memcpy(list->timings.at, timings, (size_t)count * sizeof *timings);
    }
done:
    cs_free(next);
    cs_free(number);
    cs_free(tasks);
    cs_free(timings);
    return status;
}

cs_status cs_tasks_reverse(const cs_task_list *list, cs_task_list *out, cs_error *err) {
    const int64_t count = list->tasks.count;
    CS_CHECK(CS_NEW(out->tasks.at, count, err));
    CS_CHECK(CS_NEW(out->timings.at, count, err));
    CS_CHECK(CS_NEW(out->waits.at, list->waits.count, err));
    out->tasks.count = out->timings.count = count;
    out->waits.count = list->waits.count;
    cs_task *turned = out->tasks.at;
    for (int64_t k = 0; k < count; k++) {
        turned[count - 1 - k] = (cs_task){list->tasks.at[k].first_job, .jobs = list->tasks.at[k].jobs};
        out->timings.at[count - 1 - k] = list->timings.at[k];
    }
    for (int64_t k = 0; k < list->waits.count; k++)
        turned[count - 1 - list->waits.at[k]].first_wait++;
    for (int64_t k = 1; k < count; k++)
        turned[k].first_wait += turned[k - 1].first_wait;
    /* Each `first_wait` is now the end of its run, and steps back as the run is filled. */
    for (int64_t k = 0; k < count; k++) {
        const cs_task *task = &list->tasks.at[k];
        for (int64_t wait = task->first_wait; wait < task->first_wait + task->waits; wait++) {
            cs_task *other = &turned[count - 1 - list->waits.at[wait]];
            out->waits.at[--other->first_wait] = (int32_t)(count - 1 - k);
            other->waits++;
        }
    }
    return CS_OK;
}

cs_status cs_tasks_cut(cs_task_list *list, double tick, double elements, cs_error *err) {
    const cs_task_timing *timings = list->timings.at;
    for (int64_t first = 0; first < list->tasks.count;) {
        cs_wave_timing wave = {.end = first};
        do {
            wave.microseconds += timings[wave.end].microseconds;
            wave.span = tick * fabs((double)timings[wave.end].start - timings[first].start);
        } while (++wave.end < list->tasks.count && !timings[wave.end].opens_wave &&
                 fmax(wave.span, wave.microseconds / WORKERS) < WAVE_MICROSECONDS);
        CS_CHECK(CS_PUSH(list->waves, wave, err));
        list->microseconds += wave.microseconds;
        list->longest_wave = cs_max(list->longest_wave, wave.end - first);
        first = wave.end;
    }
    list->elements = elements;
    cs_free(list->timings.at);
    memset(&list->timings, 0, sizeof list->timings);
    return CS_OK;
}

void cs_tasks_free(cs_task_list *list) {
    cs_free(list->tasks.at);
    cs_free(list->waits.at);
    cs_free(list->timings.at);
    cs_free(list->waves.at);
}

cs_wave cs_tasks_send(const cs_task_list *list, cs_sender *sender) {
    cs_wave wave = {.tasks = CS_SEND(sender, list->tasks.at, list->tasks.count)};
    wave.waits = CS_SEND(sender, list->waits.at, list->waits.count);
    return wave;
}

cs_status cs_tasks_run(const cs_task_list *list, cs_pass *pass, int64_t copies, cs_wave *wave,
                       cs_status (*launch)(cs_pass *pass, const void *args), const void *args) {
    wave->first = 0;
    for (const cs_wave_timing *own = list->waves.at; own < list->waves.at + list->waves.count; own++) {
        /* Many copies make a wave long again. */
        const double shared = own->microseconds * (double)copies / WORKERS;
        const int64_t tasks = own->end - wave->first;
        const int64_t most = cs_ceil_div(tasks, 1 + (int64_t)(shared / (2 * WAVE_MICROSECONDS)));
        for (; wave->first < own->end; wave->first += wave->count) {
            wave->count = cs_min(most, own->end - wave->first);
            const double share = (double)wave->count / (double)tasks;
            wave->elements =
                (int64_t)(list->elements * share * own->microseconds / (list->microseconds + 1e-3));
            CS_CHECK(launch(pass, args));
            CS_CHECK(cs_pass_pace(pass, share * fmax(own->span, shared)));
        }
    }
    return CS_OK;
}
