/* Staged transfers. The host view is cut into tiles along its own memory order, so that threads only stream.
 * Each thread owns a lane of two pinned chunks; any reordering is left to the device. */
#include "device/staging.h"

#include "base/alloc.h"
#include "base/tune.h"

/* On PCIe 5, 2 MiB chunks reach 37 GB/s with 8 threads and 38 with 12; 8 MiB chunks fall out of cache and
 * reach 28. */
#define CHUNK_BYTES (2 * CS_MIB)
enum { LANES = 16 };
/* What a build for tuning may lower, or raise as far as those two. */
#define USED_CHUNK_BYTES (CS_TUNE("CHUNK_KIB", CHUNK_BYTES / CS_KIB) * CS_KIB)
#define USED_LANES CS_TUNE("LANES", 12)
/* A thread moves this much in about the 50 µs that waking it takes. */
#define BYTES_PER_THREAD (CS_TUNE("PER_THREAD_KIB", 384) * CS_KIB)

typedef struct {
    void *pinned;
    void *bounce;    /* on the device, for tiles whose layout differs there */
    cs_event *spent; /* stands for the last work that used either */
} chunk;

typedef struct {
    chunk chunks[2];
    int turn;
} lane;

struct cs_staging {
    lane lanes[LANES];
};

typedef struct {
    cs_context *context;
    cs_direction direction;
    cs_view host, device;
    cs_aside aside;
    int64_t rows, cols, count; /* of a whole tile */
    int threads;
    cs_queue *queues[CS_TRANSFER_QUEUES];
} move;

void cs_staging_destroy(struct cs_staging *staging, const cs_backend *backend) {
    for (int i = 0; staging && backend && i < 2 * LANES; i++) {
        const chunk *part = &staging->lanes[i / 2].chunks[i % 2];
        if (part->pinned)
            backend->release(CS_PINNED_MEMORY, part->pinned);
        if (part->bounce)
            backend->release(CS_DEVICE_MEMORY, part->bounce);
        if (part->spent)
            backend->event_destroy(part->spent);
    }
    cs_free(staging);
}

static cs_status prepare_lanes(cs_context *context, int lanes, cs_error *err) {
    const cs_backend *backend = context->backend;
    if (!context->staging)
        CS_CHECK(CS_NEW_ZEROED(context->staging, 1, err));
    for (int i = 0; i < 2 * lanes; i++) {
        chunk *part = &context->staging->lanes[i / 2].chunks[i % 2];
        if (!part->pinned)
            CS_CHECK(backend->allocate(CS_PINNED_MEMORY, CHUNK_BYTES, &part->pinned, err));
        if (!part->bounce)
            CS_CHECK(backend->allocate(CS_DEVICE_MEMORY, CHUNK_BYTES, &part->bounce, err));
        if (!part->spent)
            CS_CHECK(backend->event_create(&part->spent, err));
    }
    return CS_OK;
}

/* The size of equal pieces of `length`, as few as keep each within `most`. */
static int64_t even_piece(int64_t length, int64_t most) {
    return cs_ceil_div(length, cs_ceil_div(length, cs_max(most, 1)));
}

/* Sets the threads and the tile shape, and returns the number of tiles. */
static int64_t plan_tiles(move *job) {
    cs_view_sort_axes(&job->host, &job->device);
    const cs_view *host = &job->host;
    const int64_t bytes = cs_view_bytes(host), wanted = cs_min(bytes / BYTES_PER_THREAD, USED_LANES);
    job->threads = wanted > 1 ? (int)cs_min(wanted, cs_workers_count(job->context->workers)) : 1;
    /* Whole rounds of equal tiles, so that the threads finish together. */
    const int64_t most = USED_CHUNK_BYTES;
    const int64_t share = cs_ceil_div(bytes, job->threads * cs_ceil_div(bytes, job->threads * most));
    const int64_t size = cs_dtype_size(host->dtype), elements = cs_ceil_div(share, size), room = most / size;
    job->rows = even_piece(host->rows, elements);
    job->cols = cs_min(cs_min(host->cols, cs_ceil_div(elements, job->rows)), room / job->rows);
    const int64_t face = job->rows * job->cols;
    job->count = cs_min(cs_min(host->count, cs_ceil_div(elements, face)), room / face);
    return cs_ceil_div(host->rows, job->rows) * cs_ceil_div(host->cols, job->cols) *
           cs_ceil_div(host->count, job->count);
}

static cs_view tile_of(const move *job, cs_view view, int64_t index) {
    const int64_t down = cs_ceil_div(view.rows, job->rows), across = cs_ceil_div(view.cols, job->cols);
    const int64_t row = index % down * job->rows, col = index / down % across * job->cols;
    const int64_t item = index / down / across * job->count;
    view = cs_view_rows(view, row, cs_min(job->rows, view.rows - row));
    view = cs_view_cols(view, col, cs_min(job->cols, view.cols - col));
    return cs_view_items(view, item, cs_min(job->count, view.count - item));
}

static cs_status move_through(const cs_backend *backend, cs_queue *queue, cs_direction direction,
                              const chunk *part, const cs_view *host, const cs_view *device, cs_error *err) {
    const cs_view pinned = cs_view_packed(part->pinned, host->dtype, host->count, host->rows, host->cols);
    const cs_view bounce = cs_view_packed(part->bounce, host->dtype, host->count, host->rows, host->cols);
    const bool direct = device->dtype == host->dtype && cs_view_is_packed(device);
    void *landing = direct ? device->data : bounce.data;
    const int64_t bytes = cs_view_bytes(&pinned);

    CS_CHECK(backend->wait(part->spent, err));
    if (direction == CS_TO_DEVICE) {
        cs_view_copy(pinned, *host);
        CS_CHECK(backend->transfer(queue, CS_TO_DEVICE, landing, pinned.data, bytes, err));
        if (!direct)
            CS_CHECK(backend->copy(queue, device, &bounce, err));
        return backend->record(queue, part->spent, err);
    }
    if (!direct)
        CS_CHECK(backend->copy(queue, &bounce, device, err));
    CS_CHECK(backend->transfer(queue, CS_TO_HOST, pinned.data, landing, bytes, err));
    CS_CHECK(backend->record(queue, part->spent, err));
    CS_CHECK(backend->wait(part->spent, err));
    cs_view_copy(*host, pinned);
    return CS_OK;
}

static cs_status move_tile(void *arg, int64_t index, int thread, cs_error *err) {
    const move *job = arg;
    const cs_context *context = job->context;
    const cs_backend *backend = context->backend;
    const cs_view host = tile_of(job, job->host, index), device = tile_of(job, job->device, index);
    if (backend->on_host) {
        if (job->direction == CS_TO_DEVICE)
            cs_view_copy(device, host);
        else
            cs_view_copy(host, device);
        return CS_OK;
    }
    lane *own = &context->staging->lanes[thread];
    own->turn ^= 1;
    cs_visit visit;
    if (thread > 0)
        CS_CHECK(backend->enter(context->device->ordinal, &visit, err));
    const cs_status status = move_through(backend, job->queues[thread % CS_TRANSFER_QUEUES], job->direction,
                                          &own->chunks[own->turn], &host, &device, err);
    if (thread > 0)
        backend->leave(&visit);
    return status;
}

static cs_status run_move(move *job, cs_queue *queue, cs_error *err) {
    cs_context *context = job->context;
    const int64_t tiles = plan_tiles(job);
    job->queues[0] = queue;
    if (!context->backend->on_host)
        CS_CHECK(prepare_lanes(context, job->threads, err));
    if (context->backend->on_host || job->threads == 1)
        return cs_workers_run_beside(context->workers, job->threads, tiles, move_tile, job, job->aside, err);

    /* Before a download the caller alone waits for the queue, so that no helper spins meanwhile. */
    const bool uploading = job->direction == CS_TO_DEVICE;
    const int queues = (int)cs_min(job->threads, CS_TRANSFER_QUEUES);
    if (!uploading)
        CS_CHECK(context->backend->drain(queue, err));
    for (int i = 0; i < queues; i++) {
        CS_CHECK(cs_context_queue(context, CS_FIRST_TRANSFER_QUEUE + i, &job->queues[i], err));
        if (uploading)
            CS_CHECK(cs_context_order(context, job->queues[i], queue, err));
    }
    CS_CHECK(cs_workers_run_beside(context->workers, job->threads, tiles, move_tile, job, job->aside, err));
    for (int i = 0; uploading && i < queues; i++)
        CS_CHECK(cs_context_order(context, queue, job->queues[i], err));
    return CS_OK;
}

cs_status cs_upload_beside(cs_context *context, cs_queue *queue, cs_view device, cs_view host, cs_aside aside,
                           cs_error *err) {
    if (host.on_device)
        CS_CHECK(context->backend->copy(queue, &device, &host, err));
    if (host.on_device || cs_view_elements(&host) == 0)
        return aside.run ? aside.run(aside.arg, err) : CS_OK;
    move job = {
        .context = context, .direction = CS_TO_DEVICE, .host = host, .device = device, .aside = aside};
    return run_move(&job, queue, err);
}

cs_status cs_upload(cs_context *context, cs_queue *queue, cs_view device, cs_view host, cs_error *err) {
    return cs_upload_beside(context, queue, device, host, (cs_aside){0}, err);
}

cs_status cs_download(cs_context *context, cs_queue *queue, cs_view host, cs_view device, cs_error *err) {
    if (host.on_device)
        CS_CHECK(context->backend->copy(queue, &host, &device, err));
    if (host.on_device || cs_view_elements(&host) == 0)
        return context->backend->drain(queue, err);
    move job = {.context = context, .direction = CS_TO_HOST, .host = host, .device = device};
    return run_move(&job, queue, err);
}
