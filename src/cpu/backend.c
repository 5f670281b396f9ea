/* Memory, queues and events on the CPU, where there is nothing to wait for. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "backend/convert.h"
#include "base/alloc.h"
#include "base/filling.h"
#include "cpu/cpu.h"

struct cs_event {
    char unused;
};

static cs_status device_count(int *count, cs_error *err) {
    *count = 1;
    return CS_OK;
}

static cs_status current_device(int *ordinal, cs_error *err) {
    *ordinal = 0;
    return CS_OK;
}

static cs_status describe(int ordinal, cs_device_info *info, cs_error *err) {
    *info = (cs_device_info){.name = "CPU", .multiprocessors = 1};
    info->memory = cs_size_mul(sysconf(_SC_PHYS_PAGES), sysconf(_SC_PAGESIZE));
    return CS_OK;
}

static cs_status enter(int ordinal, cs_visit *visit, cs_error *err) {
    *visit = (cs_visit){.generation = 1};
    return CS_OK;
}

static void leave(const cs_visit *visit) {}

/* The page cache gives way to an allocation, so the kernel's estimate is better than the count of free pages.
 */
static cs_status free_bytes(int64_t *bytes, cs_error *err) {
    *bytes = cs_size_mul(sysconf(_SC_AVPHYS_PAGES), sysconf(_SC_PAGESIZE));
    FILE *file = fopen("/proc/meminfo", "re");
    char line[128];
    static const char key[] = "MemAvailable:";
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, key, sizeof key - 1) == 0)
            *bytes = strtoll(line + sizeof key - 1, NULL, 10) * CS_KIB;
    if (file)
        fclose(file);
    return CS_OK;
}

/* A kernel that overcommits grants more than the machine has, and kills the process when it is touched. */
static bool exceeds_machine(int64_t bytes) {
    struct sysinfo machine;
    return sysinfo(&machine) == 0 &&
           (uint64_t)bytes / machine.mem_unit > machine.totalram + machine.totalswap;
}

static cs_status allocate(cs_memory_kind kind, int64_t bytes, void **out, cs_error *err) {
    *out = exceeds_machine(bytes) ? NULL : cs_alloc(bytes, 1, err);
    if (*out)
        return CS_OK;
    int64_t available;
    CS_CHECK(free_bytes(&available, err));
    return CS_FAIL(err, CS_NO_DEVICE_MEMORY, "out of host memory: %" PRId64 " bytes needed, %" PRId64 " free",
                   bytes, available);
}

static void release(cs_memory_kind kind, void *block) {
    cs_free(block);
}

static cs_status queue_create(const cs_queue_options *options, cs_queue **out, cs_error *err) {
    CS_CHECK(CS_NEW(*out, 1, err));
    (*out)->workers = options->workers;
    return CS_OK;
}

static void queue_destroy(cs_queue *queue) {
    cs_free(queue);
}

static cs_status event_create(cs_event **out, cs_error *err) {
    return CS_NEW(*out, 1, err);
}

static void event_destroy(cs_event *event) {
    cs_free(event);
}

static cs_status already_ordered(cs_queue *queue, cs_event *event, cs_error *err) {
    return CS_OK;
}

static cs_status wait_for_event(cs_event *event, cs_error *err) {
    return CS_OK;
}

static cs_status drain(cs_queue *queue, cs_error *err) {
    return CS_OK;
}

static cs_status transfer(cs_queue *queue, cs_direction direction, void *to, const void *from, int64_t bytes,
                          cs_error *err) {
    memcpy(to, from, (size_t)bytes);
    return CS_OK;
}

static cs_status zero(cs_queue *queue, void *to, int64_t bytes, cs_error *err) {
    return cs_fill_zeros(queue->workers, to, bytes, err);
}

static cs_status copy(cs_queue *queue, const cs_view *to, const cs_view *from, cs_error *err) {
    return cs_fill_from(queue->workers, *to, *from, err);
}

static cs_status convert(cs_queue *queue, const cs_convert_args *args, cs_error *err) {
    for (int64_t item = 0; item < args->to.count; item++)
        for (int64_t col = 0; col < args->to.cols; col++)
            for (int64_t row = 0; row < args->to.rows; row++)
                cs_convert_one(args, item, row, col);
    return CS_OK;
}

static const cs_backend backend = {
    .on_host = true,
    .device_count = device_count,
    .current_device = current_device,
    .describe = describe,
    .enter = enter,
    .leave = leave,
    .free_bytes = free_bytes,
    .allocate = allocate,
    .release = release,
    .queue_create = queue_create,
    .queue_destroy = queue_destroy,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .record = already_ordered,
    .follow = already_ordered,
    .wait = wait_for_event,
    .drain = drain,
    .transfer = transfer,
    .zero = zero,
    .copy = copy,
    .convert = convert,
    .survey = cs_cpu_survey,
    .dense = &cs_cpu_dense_ops,
    .blocked = &cs_cpu_blocked_ops,
    .vectors = &cs_cpu_vector_ops,
    .sweeps = &cs_cpu_sweep_ops,
    .qr = &cs_cpu_qr_ops,
    .square = &cs_cpu_square_ops,
    .small = &cs_cpu_small_ops,
    .cholesky = &cs_cpu_cholesky_ops,
    .householder = &cs_cpu_householder_ops,
    .inverse = &cs_cpu_inverse_ops,
};

const cs_plugin cs_cpu_plugin = {CS_PLUGIN_VERSION, &backend, NULL};
