/* Device memory: a pool with a bounded cache, and shared buffers drawn from it. */
#ifndef CS_DEVICE_POOL_H
#define CS_DEVICE_POOL_H

#include "device/device.h"

/* Memory that outlives a call. Factor objects and the calls using them each hold a reference. */
typedef struct {
    cs_device *device;
    void *data;
    int64_t bytes;
    /* Another library's streams may use it. It is freed, which waits for them, and never cached. */
    bool exposed;

    cs_block *block;
    atomic_int references;
} cs_buffer;

/* For a thread that has entered the device. Blocks are aligned for any element. One that is
 * needed only `briefly` may be much larger than asked, rather than push others out of the cache. */
cs_status cs_pool_take(cs_device *device, int64_t bytes, bool briefly, cs_block **out, cs_error *err);
cs_status cs_buffer_create(cs_device *device, int64_t bytes, cs_buffer **out, cs_error *err);

/* The rest may be called from any thread. No queued work may still use the memory. */
void cs_pool_give(cs_device *device, cs_block *list);
/* Frees the cache, and says whether it held anything. */
bool cs_pool_trim(cs_device *device);
void cs_pool_usage(cs_device *device, int64_t *used_bytes, int64_t *cached_bytes);
cs_buffer *cs_buffer_retain(cs_buffer *buffer);
/* Accepts NULL. */
void cs_buffer_release(cs_buffer *buffer);

#endif
