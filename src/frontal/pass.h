/* Queuing work on a set of vectors: `each` for every item of a stack. */
#ifndef CS_FRONTAL_PASS_H
#define CS_FRONTAL_PASS_H

#include "backend/vector_ops.h"
#include "base/arena.h"
#include "device/context.h"

typedef struct {
    cs_context *context;
    cs_queue *queue;
    cs_dtype dtype;
    int64_t items, each;
    double unchecked;
    cs_error *err;
} cs_pass;

static inline int64_t cs_pass_vectors(const cs_pass *pass) {
    return pass->items * pass->each;
}

static inline cs_stack cs_arena_stack(cs_arena *arena, cs_dtype dtype, int64_t count, int64_t length) {
    return (cs_stack){cs_arena_take(arena, cs_size_mul(cs_size_mul(count, length), cs_dtype_size(dtype))),
                      length};
}

/* The copies of each task that a GPU runs, since one copy serves several vectors. */
static inline int64_t cs_pass_copies(const cs_pass *pass) {
    return pass->items * cs_ceil_div(pass->each, 8);
}

/* Notes that work was queued which a small GPU takes so long over. Now and then it waits, so that Ctrl-C is
 * never far behind. */
cs_status cs_pass_pace(cs_pass *pass, double microseconds);
/* The same, for work that reads so many entries of the matrix for each vector. */
cs_status cs_pass_pace_entries(cs_pass *pass, int64_t entries);

/* These fill in the dtype and the counts. */
cs_status cs_pass_move(cs_pass *pass, cs_move_args args);
cs_status cs_pass_zero(cs_pass *pass, cs_stack vectors);

/* Copies records of doubles, or of the same size, to and from the device. Downloading waits. */
cs_status cs_pass_upload(cs_pass *pass, void *device, const void *host, int64_t bytes);
cs_status cs_pass_download(cs_pass *pass, void *host, const void *device, int64_t bytes);
/* The same, and in the same wait a view. */
cs_status cs_pass_download_with(cs_pass *pass, void *host, const void *device, int64_t bytes,
                                cs_view host_view, cs_view device_view);
/* Downloads one vector for each item of `host`, in its dtype. */
cs_status cs_pass_download_stack(cs_pass *pass, cs_view host, cs_stack device);

#endif
