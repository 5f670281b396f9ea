/* The memory pool. Allocating and freeing device memory costs up to milliseconds and stalls every queue, so
 * freed blocks are kept, within three bounds: a number of blocks, a share of the device, and the most that
 * was ever in use at once. The last keeps the cache from raising the peak. */
#include "device/pool.h"

#include "base/alloc.h"
#include "base/process.h"

enum { MOST_CACHED_BLOCKS = 128, DEVICE_SHARE = 8 };
/* What the pool may hold beyond its peak use, so that small blocks of many sizes do not evict each other. */
#define SLACK_BYTES (64 * CS_MIB)
/* On the host the cache only saves page faults, and the memory has other uses. */
#define HOST_CACHE_BYTES (64 * CS_MIB)
/* The driver hands out larger blocks in multiples of this. */
#define PAGE_BYTES (2 * CS_MIB)

/* Eight sizes to a doubling, then whole pages. */
static int64_t block_size(int64_t bytes) {
    int64_t step = 512;
    while (step < PAGE_BYTES && step * 16 < bytes)
        step *= 2;
    return cs_round_up(cs_max(bytes, 1), step);
}

/* Under the lock: unlinks the smallest cached block that fits and wastes at most `waste`. */
static cs_block *unlink_fit(cs_pool *pool, int64_t bytes, int64_t waste) {
    cs_block **best = NULL;
    for (cs_block **link = &pool->cached; *link; link = &(*link)->next) {
        const int64_t spare = (*link)->bytes - bytes;
        if (spare >= 0 && spare <= waste && (!best || (*link)->bytes < (*best)->bytes))
            best = link;
    }
    if (!best)
        return NULL;
    cs_block *block = *best;
    *best = block->next;
    pool->cached_bytes -= block->bytes;
    return block;
}

/* Under the lock: keeps the most recently used blocks that fit in `limit`, and returns the others. */
static cs_block *unlink_excess(cs_pool *pool, int64_t limit) {
    cs_block *excess = NULL;
    int kept = 0;
    pool->cached_bytes = 0;
    for (cs_block **link = &pool->cached; *link;) {
        cs_block *block = *link;
        if (kept < MOST_CACHED_BLOCKS && block->bytes <= limit - pool->cached_bytes) {
            kept++;
            pool->cached_bytes += block->bytes;
            link = &block->next;
        } else {
            *link = block->next;
            block->next = excess;
            excess = block;
        }
    }
    return excess;
}

static void free_blocks(cs_device *device, cs_block *list) {
    if (!list)
        return;
    cs_visit visit;
    cs_error ignored;
    const bool reachable = cs_device_enter(device, &visit, &ignored) == CS_OK;
    while (list) {
        cs_block *next = list->next;
        if (reachable)
            device->plugin->backend->release(CS_DEVICE_MEMORY, list->data);
        cs_free(list);
        list = next;
    }
    if (reachable)
        cs_device_leave(device, &visit);
}

bool cs_pool_trim(cs_device *device) {
    cs_lock();
    cs_block *excess = unlink_excess(&device->pool, 0);
    device->pool.peak_bytes = device->pool.used_bytes;
    cs_unlock();
    const bool held = excess != NULL;
    free_blocks(device, excess);
    return held;
}

static cs_status allocate_block(cs_device *device, int64_t bytes, cs_block **out, cs_error *err) {
    const cs_backend *backend = device->plugin->backend;
    cs_block *block;
    CS_CHECK(CS_NEW(block, 1, err));
    block->bytes = bytes;
    cs_status status = backend->allocate(CS_DEVICE_MEMORY, bytes, &block->data, err);
    if (status == CS_NO_DEVICE_MEMORY && cs_pool_trim(device))
        status = backend->allocate(CS_DEVICE_MEMORY, bytes, &block->data, err);
    if (status != CS_OK) {
        cs_free(block);
        return status;
    }
    *out = block;
    return CS_OK;
}

cs_status cs_pool_take(cs_device *device, int64_t bytes, bool briefly, cs_block **out, cs_error *err) {
    cs_pool *pool = &device->pool;
    bytes = block_size(bytes);
    cs_lock();
    cs_block *block = unlink_fit(pool, bytes, bytes / 16);
    const int64_t room = cs_max(pool->peak_bytes - pool->used_bytes - bytes, 0) + SLACK_BYTES;
    if (!block && briefly && pool->cached_bytes > room)
        block = unlink_fit(pool, bytes, INT64_MAX);
    cs_block *excess = block ? NULL : unlink_excess(pool, room);
    cs_unlock();
    free_blocks(device, excess);
    if (!block)
        CS_CHECK(allocate_block(device, bytes, &block, err));
    cs_lock();
    pool->used_bytes += block->bytes;
    pool->peak_bytes = cs_max(pool->peak_bytes, pool->used_bytes);
    cs_unlock();
    block->next = NULL;
    *out = block;
    return CS_OK;
}

void cs_pool_give(cs_device *device, cs_block *list) {
    if (!list)
        return;
    cs_pool *pool = &device->pool;
    const bool on_host = device->plugin->backend->on_host;
    cs_lock();
    while (list) {
        cs_block *block = list;
        list = block->next;
        pool->used_bytes -= block->bytes;
        block->next = pool->cached;
        pool->cached = block;
    }
    cs_block *excess = unlink_excess(pool, on_host ? HOST_CACHE_BYTES : device->info.memory / DEVICE_SHARE);
    cs_unlock();
    free_blocks(device, excess);
}

void cs_pool_usage(cs_device *device, int64_t *used_bytes, int64_t *cached_bytes) {
    cs_lock();
    *used_bytes = device->pool.used_bytes;
    *cached_bytes = device->pool.cached_bytes;
    cs_unlock();
}

cs_status cs_buffer_create(cs_device *device, int64_t bytes, cs_buffer **out, cs_error *err) {
    cs_buffer *buffer;
    CS_CHECK(CS_NEW(buffer, 1, err));
    const cs_status status = cs_pool_take(device, bytes, false, &buffer->block, err);
    if (status != CS_OK) {
        cs_free(buffer);
        return status;
    }
    buffer->device = cs_device_retain(device);
    buffer->data = buffer->block->data;
    buffer->bytes = bytes;
    buffer->exposed = false;
    atomic_init(&buffer->references, 1);
    *out = buffer;
    return CS_OK;
}

cs_buffer *cs_buffer_retain(cs_buffer *buffer) {
    atomic_fetch_add(&buffer->references, 1);
    return buffer;
}

void cs_buffer_release(cs_buffer *buffer) {
    if (!buffer || atomic_fetch_sub(&buffer->references, 1) != 1)
        return;
    if (buffer->exposed) {
        cs_lock();
        buffer->device->pool.used_bytes -= buffer->block->bytes;
        cs_unlock();
        free_blocks(buffer->device, buffer->block);
    } else {
        cs_pool_give(buffer->device, buffer->block);
    }
    cs_device_release(buffer->device);
    cs_free(buffer);
}
