/* Putting constant tables on a device, in one buffer. The code that sends them runs twice: first with no
 * context, which only adds up their sizes. A backend on the host reads them where they are. */
#ifndef CS_DEVICE_TABLES_H
#define CS_DEVICE_TABLES_H

#include "base/arena.h"
#include "device/staging.h"

typedef struct {
    cs_context *context;
    cs_queue *queue; /* NULL where the buffer has them already */
    cs_arena arena;
    cs_status status;
    cs_error *err;
} cs_sender;

/* Gives the table's address on the device. Its size is a multiple of four bytes. */
static inline void *cs_send(cs_sender *self, const void *table, int64_t bytes) {
    if (self->context && self->context->backend->on_host)
        return (void *)table;
    void *place = cs_arena_take(&self->arena, bytes);
    const int64_t words = bytes / cs_dtype_size(CS_INT32);
    if (self->queue && self->status == CS_OK)
        self->status = cs_upload(self->context, self->queue, cs_view_vector(place, CS_INT32, words),
                                 cs_view_vector(table, CS_INT32, words), self->err);
    return place;
}

#define CS_SEND(sender, table, count) cs_send(sender, (table), (count) * (int64_t)sizeof *(table))

#endif
