/* Staged transfers. The host view is cut into tiles along its own memory order, so that threads only stream.
 * Each thread owns a lane of two pinned chunks; any reordering is left to the device. */
#include "device/staging.h"

#include "base/alloc.h"
#include "base/filling.h"
#include "base/tune.h"

/* On PCIe 5, 2 MiB chunks reach 37 GB/s with 8 threads and 38 with 12; 8 MiB chunks fall out of cache and
 * reach 28. */
#define CHUNK_BYTES (2 * CS_MIB)
enum { LANES = 16 };
/* What a build for tuning may lower, or raise as far as those two. */
#define USED_CHUNK_BYTES (CS_TUNE("CHUNK_KIB", CHUNK_BYTES / CS_KIB) * CS_KIB)
/* A device with less than this free gets no further lane: the libraries need the room more. */
#define SPARE_BYTES (256 * CS_MIB)
#define LEAST_CHUNK_BYTES (32 * CS_KIB)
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
    int lane_count;      /* that are whole */
    int64_t chunk_bytes; /* of them all */
    cs_event *ready;     /* stands for the work that a download waits for */
};

/* One parcel, cut into tiles. */
typedef struct {
    cs_direction direction;
    cs_queue *queue;
    cs_view host, device;
    int64_t rows, cols, count; /* of a whole tile */
    int64_t tiles;
} move;

/* One parallel loop over the tiles of several moves. Uploads come first, since they wait for nothing. */
typedef struct {
    cs_context *context;
    move moves[2 * CS_MOST_PARCELS];
    int count;
    cs_queue *queues[CS_TRANSFER_QUEUES]; /* none if the caller works alone, on the parcels' own */
    cs_event *ready;                      /* none if downloads need not wait */
} shipment;

static void release_lane(const cs_backend *backend, lane *own) {
    for (const chunk *part = own->chunks; part < own->chunks + 2; part++) {
        if (part->pinned)
            backend->release(CS_PINNED_MEMORY, part->pinned);
        if (part->bounce)
            backend->release(CS_DEVICE_MEMORY, part->bounce);
        if (part->spent)
            backend->event_destroy(part->spent);
    }
    *own = (lane){0};
}

static void destroy_staging(struct cs_staging *staging, const cs_backend *backend) {
    for (int i = 0; backend && i < staging->lane_count; i++)
        release_lane(backend, &staging->lanes[i]);
    if (backend && staging->ready)
        backend->event_destroy(staging->ready);
    cs_free(staging);
}

static cs_status add_lane(const cs_backend *backend, struct cs_staging *staging, cs_error *err) {
    lane *own = &staging->lanes[staging->lane_count];
    cs_status status = CS_OK;
    for (chunk *part = own->chunks; part < own->chunks + 2; part++) {
        CS_TRY(backend->allocate(CS_DEVICE_MEMORY, staging->chunk_bytes, &part->bounce, err));
        CS_TRY(backend->allocate(CS_PINNED_MEMORY, staging->chunk_bytes, &part->pinned, err));
        CS_TRY(backend->event_create(&part->spent, err));
    }
    staging->lane_count++;
done:
    if (status != CS_OK)
        release_lane(backend, own);
    return status;
}

/* The first lane takes smaller chunks where the device has no room for whole ones. It gets those back, and
 * more lanes, once there is room again. `*lanes` becomes as many as can be had. */
static cs_status prepare_lanes(cs_context *context, int *lanes, cs_error *err) {
    const cs_backend *backend = context->backend;
    if (!context->staging)
        CS_CHECK(CS_NEW_ZEROED(context->staging, 1, err));
    context->destroy_staging = destroy_staging;
    struct cs_staging *staging = context->staging;
    int64_t room = 0;
    if (*lanes > cs_max(staging->lane_count, 1))
        CS_CHECK(backend->free_bytes(&room, err));
    room -= cs_min(SPARE_BYTES, context->device->info.memory / 8);
    if (staging->lane_count > 0 && staging->chunk_bytes < CHUNK_BYTES && room > 0) {
        for (int i = 0; i < 2; i++)
            CS_CHECK(backend->wait(staging->lanes->chunks[i].spent, err));
        release_lane(backend, staging->lanes);
        staging->lane_count = 0;
    }
    for (int64_t bytes = CHUNK_BYTES; staging->lane_count == 0;) {
        staging->chunk_bytes = bytes;
        const cs_status status = add_lane(backend, staging, err);
        if (status != CS_OK && (status != CS_NO_DEVICE_MEMORY || bytes == LEAST_CHUNK_BYTES))
            return status;
        if (status != CS_OK && !cs_pool_trim(context->device))
            bytes /= 8;
    }
    for (; staging->lane_count < *lanes && staging->chunk_bytes == CHUNK_BYTES && room >= 2 * CHUNK_BYTES;
         room -= 2 * CHUNK_BYTES) {
        const cs_status status = add_lane(backend, staging, err);
        if (status == CS_NO_DEVICE_MEMORY)
            break;
        CS_CHECK(status);
    }
    *lanes = (int)cs_min(*lanes, staging->lane_count);
    return CS_OK;
}

/* The size of equal pieces of `length`, as few as keep each within `most`. */
static int64_t even_piece(int64_t length, int64_t most) {
    return cs_ceil_div(length, cs_ceil_div(length, cs_max(most, 1)));
}

static int threads_for(cs_context *context, int64_t bytes) {
    const int64_t wanted = cs_min(bytes / BYTES_PER_THREAD, USED_LANES);
    return wanted > 1 ? (int)cs_min(wanted, cs_workers_count(context->workers)) : 1;
}

static void plan_tiles(cs_context *context, int lanes, move *job) {
    cs_view_sort_axes(&job->host, &job->device);
    const cs_view *host = &job->host;
    const int64_t bytes = cs_view_bytes(host), threads = cs_min(threads_for(context, bytes), lanes);
    /* Whole rounds of equal tiles, so that the threads finish together. */
    const int64_t most =
        cs_min(USED_CHUNK_BYTES, context->staging ? context->staging->chunk_bytes : INT64_MAX);
    const int64_t share = cs_ceil_div(bytes, threads * cs_ceil_div(bytes, threads * most));
    const int64_t size = cs_dtype_size(host->dtype), elements = cs_ceil_div(share, size), room = most / size;
    job->rows = even_piece(host->rows, elements);
    job->cols = cs_min(cs_min(host->cols, cs_ceil_div(elements, job->rows)), room / job->rows);
    const int64_t face = job->rows * job->cols;
    job->count = cs_min(cs_min(host->count, cs_ceil_div(elements, face)), room / face);
    job->tiles = cs_ceil_div(host->rows, job->rows) * cs_ceil_div(host->cols, job->cols) *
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

static cs_status move_through(const cs_context *context, cs_queue *queue, cs_direction direction,
                              const chunk *part, const cs_view *host, const cs_view *device, cs_error *err) {
    const cs_backend *backend = context->backend;
    const cs_view pinned = cs_view_packed(part->pinned, host->dtype, host->count, host->rows, host->cols);
    const cs_view bounce = cs_view_packed(part->bounce, host->dtype, host->count, host->rows, host->cols);
    const bool direct = device->dtype == host->dtype && cs_view_is_packed(device);
    void *landing = direct ? device->data : bounce.data;
    const int64_t bytes = cs_view_bytes(&pinned);

    CS_CHECK(backend->wait(part->spent, err));
    if (direction == CS_TO_DEVICE) {
        cs_view_stream(pinned, *host);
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
    return cs_fill_from(context->workers, *host, pinned, err);
}

static cs_status move_tile(void *arg, int64_t index, int thread, cs_error *err) {
    const shipment *load = arg;
    const move *job = load->moves;
    for (; index >= job->tiles; job++)
        index -= job->tiles;
    const cs_context *context = load->context;
    const cs_backend *backend = context->backend;
    const cs_view host = tile_of(job, job->host, index), device = tile_of(job, job->device, index);
    if (backend->on_host)
        return job->direction == CS_TO_DEVICE ? cs_fill_from(context->workers, device, host, err)
                                              : cs_fill_from(context->workers, host, device, err);
    lane *own = &context->staging->lanes[thread];
    own->turn ^= 1;
    cs_queue *queue = load->queues[0] ? load->queues[thread % CS_TRANSFER_QUEUES] : job->queue;
    cs_visit visit;
    if (thread > 0)
        CS_CHECK(backend->enter(context->device->ordinal, &visit, err));
    cs_status status = job->direction == CS_TO_HOST && load->ready ? backend->wait(load->ready, err) : CS_OK;
    if (status == CS_OK)
        status = move_through(context, queue, job->direction, &own->chunks[own->turn], &host, &device, err);
    if (thread > 0)
        backend->leave(&visit);
    return status;
}

/* Copies the parcels that are on the device already, and notes a move for each of the others. */
static cs_status add_moves(shipment *load, const cs_cargo *cargo, cs_direction direction, cs_error *err) {
    const bool up = direction == CS_TO_DEVICE;
    for (int i = 0; cargo && i < cargo->count; i++) {
        const cs_view *host = &cargo->parcels[i].host, *device = &cargo->parcels[i].device;
        if (host->on_device) {
            CS_CHECK(load->context->backend->copy(cargo->queue, up ? device : host, up ? host : device, err));
        } else if (host->count > 0 && host->rows > 0 && host->cols > 0) {
            move *job = &load->moves[load->count++];
            *job = (move){.direction = direction, .queue = cargo->queue, .host = *host, .device = *device};
        }
    }
    return CS_OK;
}

/* With no upload to get on with, the caller alone waits for the queue, so that no helper spins meanwhile. */
static cs_status prepare_download(shipment *load, cs_queue *queue, bool busy, cs_error *err) {
    const cs_backend *backend = load->context->backend;
    struct cs_staging *staging = load->context->staging;
    if (!busy)
        return backend->drain(queue, err);
    if (!staging->ready)
        CS_CHECK(backend->event_create(&staging->ready, err));
    load->ready = staging->ready;
    return backend->record(queue, load->ready, err);
}

cs_status cs_ship(cs_context *context, const cs_cargo *up, const cs_cargo *down, cs_aside aside,
                  cs_error *err) {
    shipment load = {.context = context};
    CS_CHECK(add_moves(&load, up, CS_TO_DEVICE, err));
    const int uploads = load.count;
    CS_CHECK(add_moves(&load, down, CS_TO_HOST, err));
    const int downloads = load.count - uploads;
    int64_t tiles = 0, bytes = 0;
    for (int i = 0; i < load.count; i++)
        bytes = cs_size_add(bytes, cs_view_bytes(&load.moves[i].host));
    /* The CPU backend computes on the very threads that would be copying. */
    if (aside.run && (uploads == 0 || context->backend->on_host)) {
        CS_CHECK(aside.run(aside.arg, err));
        aside.run = NULL;
    }

    const bool staged = load.count > 0 && !context->backend->on_host;
    int threads = threads_for(context, bytes);
    if (staged)
        CS_CHECK(prepare_lanes(context, &threads, err));
    for (int i = 0; i < load.count; i++) {
        plan_tiles(context, threads, &load.moves[i]);
        tiles += load.moves[i].tiles;
    }
    const int queues = staged && threads > 1 ? (int)cs_min(threads, CS_TRANSFER_QUEUES) : 0;
    if (queues > 0 && downloads > 0)
        CS_CHECK(prepare_download(&load, down->queue, uploads > 0, err));
    for (int i = 0; i < queues; i++) {
        CS_CHECK(cs_context_queue(context, CS_FIRST_TRANSFER_QUEUE + i, &load.queues[i], err));
        if (uploads > 0)
            CS_CHECK(cs_context_order(context, load.queues[i], up->queue, err));
    }
    CS_CHECK(cs_workers_run_beside(context->workers, threads, tiles, move_tile, &load, aside, err));
    for (int i = 0; uploads > 0 && i < queues; i++)
        CS_CHECK(cs_context_order(context, up->queue, load.queues[i], err));
    /* A download has waited for the queue already. */
    return down && downloads == 0 ? context->backend->drain(down->queue, err) : CS_OK;
}

cs_status cs_upload(cs_context *context, cs_queue *queue, cs_view device, cs_view host, cs_error *err) {
    return cs_ship(context, &(cs_cargo){queue, 1, {{host, device}}}, NULL, (cs_aside){0}, err);
}

cs_status cs_download(cs_context *context, cs_queue *queue, cs_view host, cs_view device, cs_error *err) {
    return cs_ship(context, NULL, &(cs_cargo){queue, 1, {{host, device}}}, (cs_aside){0}, err);
}
