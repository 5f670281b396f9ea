/* The strict backend's queues, which run as little and as late as the contract allows. */
#include <stdlib.h>
#include <string.h>

#include "strict.h"

/* A point in a queue: the work before ticket `end`. */
typedef struct {
    cs_queue *queue;
    int64_t end;
} mark;

typedef struct task {
    struct task *next;
    mark after;
    strict_work run; /* NULL for a wait on `after` */
    max_align_t record[];
} task;

struct cs_queue {
    cs_queue *cpu;
    task *head, **tail;
    int64_t issued, finished;
    int ordinal;
    int64_t generation;
    cs_workers *workers; /* only to tell which queues serve one call */
    cs_queue *next;
};

struct cs_event {
    mark at;
};

/* A destroyed queue stays here, empty, for the events that still point at it. */
static cs_queue *queues;
static cs_error failure; /* of deferred work, for the next wait to report */

static void run_until(mark point);

static void run_first(cs_queue *queue) {
    task *first = queue->head;
    run_until(first->after);
    queue->head = first->next;
    if (!queue->head)
        queue->tail = &queue->head;
    cs_error err;
    if (first->run && first->run(queue->cpu, first->record, &err) != CS_OK)
        failure = err;
    queue->finished++;
    free(first);
}

static void run_until(mark point) {
    while (point.queue && point.queue->finished < point.end)
        run_first(point.queue);
}

uint64_t strict_roll(uint64_t sides) {
    strict.seed = strict.seed * 6364136223846793005u + 1442695040888963407u;
    return (strict.seed >> 33) % sides;
}

/* Other queues of the call may get ahead first, which exposes work that overwrites what is still needed. */
static cs_status finish(mark point, const char *name, cs_error *err) {
    strict_lock();
    strict.waits += point.queue && point.queue->finished < point.end;
    for (cs_queue *other = queues; point.queue && other; other = other->next) {
        const bool rival = other != point.queue && other->workers == point.queue->workers;
        if (rival && other->head && strict_roll(2))
            run_until((mark){other, other->finished + 1 +
                                        (int64_t)strict_roll((uint64_t)(other->issued - other->finished))});
    }
    run_until(point);
    const cs_status status = failure.status;
    if (status != CS_OK)
        *err = failure;
    failure.status = CS_OK;
    strict_unlock();
    return status == CS_OK ? strict_call(name, err) : status;
}

static cs_status append(cs_queue *queue, const char *name, mark after, strict_work run, const void *record,
                        size_t size, cs_error *err) {
    CS_CHECK(strict_call(name, err));
    strict_check_owner("a queue", queue->ordinal, queue->generation);
    task *added = malloc(sizeof *added + size);
    *added = (task){.after = after, .run = run};
    if (size)
        memcpy(added->record, record, size);
    strict_lock();
    *queue->tail = added;
    queue->tail = &added->next;
    queue->issued++;
    strict.launches += run != NULL;
    strict_unlock();
    return CS_OK;
}

cs_status strict_defer(cs_queue *queue, const char *name, strict_work run, const void *record, size_t size,
                       cs_error *err) {
    return append(queue, name, (mark){0}, run, record, size, err);
}

cs_queue *strict_cpu_queue(cs_queue *queue) {
    return queue->cpu;
}

static cs_status queue_create(const cs_queue_options *options, cs_queue **out, cs_error *err) {
    cs_queue *cpu;
    CS_CHECK(strict_call("queue_create", err));
    /* With no workers, the CPU backend computes on whichever thread asks. */
    CS_CHECK(strict.cpu->queue_create(&(cs_queue_options){0}, &cpu, err));
    strict_lock();
    cs_queue *queue = queues;
    while (queue && queue->cpu)
        queue = queue->next;
    if (!queue) {
        queue = calloc(1, sizeof *queue);
        queue->tail = &queue->head;
        queue->next = queues;
        queues = queue;
    }
    queue->cpu = cpu;
    queue->ordinal = strict_ordinal();
    queue->generation = strict.generation;
    queue->workers = options->workers;
    strict.queues++;
    strict_unlock();
    *out = queue;
    return CS_OK;
}

static void queue_destroy(cs_queue *queue) {
    strict_check_owner("a queue", queue->ordinal, queue->generation);
    strict_lock();
    if (queue->head)
        strict_breach("a queue was destroyed with work in it");
    strict.cpu->queue_destroy(queue->cpu);
    queue->cpu = NULL;
    strict.queues--;
    strict_unlock();
}

static void count_event(int change) {
    strict_lock();
    strict.events += change;
    strict_unlock();
}

static cs_status event_create(cs_event **out, cs_error *err) {
    CS_CHECK(strict_call("event_create", err));
    *out = calloc(1, sizeof **out);
    count_event(1);
    return CS_OK;
}

static void event_destroy(cs_event *event) {
    free(event);
    count_event(-1);
}

static mark end_of(cs_queue *queue) {
    strict_lock();
    const mark end = {queue, queue->issued};
    strict_unlock();
    return end;
}

static cs_status record(cs_queue *queue, cs_event *event, cs_error *err) {
    CS_CHECK(strict_call("record", err));
    event->at = end_of(queue);
    return CS_OK;
}

static cs_status follow(cs_queue *queue, cs_event *event, cs_error *err) {
    return append(queue, "follow", event->at, NULL, NULL, 0, err);
}

static cs_status wait_for_event(cs_event *event, cs_error *err) {
    return finish(event->at, "wait", err);
}

static cs_status drain(cs_queue *queue, cs_error *err) {
    return finish(end_of(queue), "drain", err);
}

typedef struct {
    cs_direction direction;
    void *to;
    const void *from;
    int64_t bytes;
} move;

static cs_status run_transfer(cs_queue *cpu, void *arg, cs_error *err) {
    const move *args = arg;
    const bool up = args->direction == CS_TO_DEVICE;
    void *device = strict_reach(up ? args->to : args->from, args->bytes);
    strict_check_pinned(up ? args->from : args->to, args->bytes);
    *(up ? &strict.uploaded : &strict.downloaded) += args->bytes;
    if (strict_sound())
        memcpy(up ? device : args->to, up ? args->from : device, (size_t)args->bytes);
    return CS_OK;
}

static cs_status transfer(cs_queue *queue, cs_direction direction, void *to, const void *from, int64_t bytes,
                          cs_error *err) {
    return strict_defer(queue, "transfer", run_transfer, &(move){direction, to, from, bytes}, sizeof(move),
                        err);
}

static cs_status run_zero(cs_queue *cpu, void *arg, cs_error *err) {
    const move *args = arg;
    void *to = strict_reach(args->to, args->bytes);
    return strict_sound() ? strict.cpu->zero(cpu, to, args->bytes, err) : CS_OK;
}

static cs_status zero(cs_queue *queue, void *to, int64_t bytes, cs_error *err) {
    return strict_defer(queue, "zero", run_zero, &(move){.to = to, .bytes = bytes}, sizeof(move), err);
}

static cs_status run_copy(cs_queue *cpu, void *arg, cs_error *err) {
    const cs_view *views = arg;
    const cs_view to = strict_reach_view(views[0]), from = strict_reach_view(views[1]);
    return strict_sound() ? strict.cpu->copy(cpu, &to, &from, err) : CS_OK;
}

static cs_status copy(cs_queue *queue, const cs_view *to, const cs_view *from, cs_error *err) {
    const cs_view views[] = {*to, *from};
    return strict_defer(queue, "copy", run_copy, views, sizeof views, err);
}

const cs_backend strict_backend = {
    .on_host = false,
    .device_count = strict_device_count,
    .current_device = strict_current_device,
    .describe = strict_describe,
    .enter = strict_enter,
    .leave = strict_leave,
    .free_bytes = strict_free_bytes,
    .allocate = strict_allocate,
    .release = strict_release,
    .queue_create = queue_create,
    .queue_destroy = queue_destroy,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .record = record,
    .follow = follow,
    .wait = wait_for_event,
    .drain = drain,
    .transfer = transfer,
    .zero = zero,
    .copy = copy,
    .convert = strict_convert,
    .survey = strict_survey,
    .dense = &strict_dense_ops,
    .blocked = &strict_blocked_ops,
    .vectors = &strict_vector_ops,
    .sweeps = &strict_sweep_ops,
    .qr = &strict_qr_ops,
    .square = &strict_square_ops,
    .small = &strict_small_ops,
    .cholesky = &strict_cholesky_ops,
    .householder = &strict_householder_ops,
    .inverse = &strict_inverse_ops,
};
