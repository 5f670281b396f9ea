/* The sizes of batches and slabs, and their memory. */
#include "dense/qr/slabs.h"

#include "base/tune.h"

/* On an H200, 100,000 by 1,000 takes 34 ms from the host in slabs of 64 MiB, and 27 to 30 in 128 or 256. */
#define SLAB_BYTES (CS_TUNE("SLAB_MIB", 128) * CS_MIB)
/* On the CPU a slab stays in the cache. */
#define HOST_SLAB_BYTES (2 * CS_MIB)
/* Every slab pays a latency for each column, and reads all of R. So it gets this many rows, over all its
 * items, where there is room. 16,384 by 4,096 takes 57 ms with 4,096, and 51 with 8,192 or more. */
#define LEAST_ROWS CS_TUNE("LEAST_SLAB_ROWS", 8192)
enum { HOST_LEAST_ROWS = 2048 };
/* The slabs together take at most this share of the device. */
enum { DEVICE_SHARE = 4 };
enum { ALIGNED_ROWS = 16, LONG_COLUMN = 256 };

cs_cut cs_cut_job(const cs_context *context, const cs_view *m, int64_t columns, int64_t beside) {
    const bool on_host = context->backend->on_host;
    const int64_t size = cs_dtype_size(cs_dtype_widened(m->dtype)), row_bytes = columns * size;
    const int64_t budget = on_host ? INT64_MAX : context->device->info.memory / DEVICE_SHARE;
    const int64_t most = budget / CS_COMPUTE_QUEUES,
                  target = cs_min(on_host ? HOST_SLAB_BYTES : SLAB_BYTES, most);
    const int64_t matrix_bytes = cs_size_mul(m->rows, row_bytes);

    /* Small items arrive whole. Larger ones share their launches, in batches of several slabs. */
    const int64_t item_bytes = cs_size_add(matrix_bytes, cs_size_mul(beside, size));
    const int64_t batch_bytes = on_host || m->rows <= LONG_COLUMN ? target : target * CS_COMPUTE_QUEUES;
    cs_cut cut = {.items = cs_ceil_div(m->count, cs_ceil_div(m->count, cs_max(batch_bytes / item_bytes, 1)))};

    const int64_t line_bytes = cut.items * row_bytes;
    const int64_t least = cs_max((on_host ? HOST_LEAST_ROWS : LEAST_ROWS) / cut.items, LONG_COLUMN);
    const int64_t wanted = cs_clamp(most / line_bytes, 1, cs_max(target / line_bytes, least));
    const int64_t slabs = cs_ceil_div(m->rows, wanted);
    cut.rows = cs_ceil_div(m->rows, slabs);
    cut.depth = on_host ? 1 : (int)cs_min(CS_COMPUTE_QUEUES, slabs);
    cut.roomy = !on_host && cs_size_mul(matrix_bytes, cut.items) <= budget;
    return cut;
}

cs_view cs_take_stack(cs_arena *arena, cs_dtype dtype, int64_t count, int64_t rows, int64_t cols) {
    cs_view stack =
        cs_view_packed(NULL, dtype, count, rows < LONG_COLUMN ? rows : cs_round_up(rows, ALIGNED_ROWS), cols);
    stack.data = cs_arena_take(arena, cs_view_bytes(&stack));
    stack.rows = rows;
    return stack;
}

cs_status cs_furnish(cs_context *context, void (*lay_out)(void *arg, cs_arena *arena), void *arg,
                     cs_error *err) {
    cs_arena arena = {0};
    void *memory;
    lay_out(arg, &arena);
    CS_CHECK(cs_context_scratch(context, arena.used, &memory, err));
    lay_out(arg, &(cs_arena){memory, 0});
    return CS_OK;
}

cs_status cs_clear_stack(cs_context *context, cs_queue *queue, cs_view stack, cs_error *err) {
    return context->backend->zero(queue, stack.data, stack.count * stack.item_stride, err);
}
