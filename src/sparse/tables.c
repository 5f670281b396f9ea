/* Before any method factors: whether there is room, and its plan's tables on the device. */
#include <inttypes.h>

#include "sparse/factors.h"

/* Asking how much is free takes longer than a small factorization, whose allocations speak for themselves. */
#define SMALL_BYTES (64 * CS_MIB)

cs_status cs_check_room(cs_context *context, const char *name, int64_t needed, bool oversized,
                        const cs_buffer *tables, cs_error *err) {
    if (needed < SMALL_BYTES && !oversized)
        return CS_OK;
    int64_t available, used, cached;
    CS_CHECK(context->backend->free_bytes(&available, err));
    cs_pool_usage(context->device, &used, &cached);
    available += cached + (tables ? tables->bytes : 0);
    if (needed <= available && !oversized)
        return CS_OK;
    return CS_FAIL(err, CS_NO_DEVICE_MEMORY,
                   "the sparse %s does not fit in %s memory: %s%" PRId64 " bytes needed, %" PRId64 " free",
                   name, context->backend->on_host ? "host" : "device", oversized ? "at least " : "", needed,
                   available);
}

cs_factors cs_factors_describe(const cs_method *method, const void *plan, const cs_pattern *matrix,
                               cs_dtype dtype, int64_t items) {
    const int64_t entries = cs_pattern_entries(matrix);
    return (cs_factors){
        method, plan, dtype, items,
        .lines = {{matrix->rows, entries, .start = NULL}, {matrix->cols, entries, .start = NULL}}};
}

void cs_factors_send_lines(cs_factors *factors, const cs_two_way *pattern, cs_sender *sender) {
    for (int half = 0; half < 2; half++) {
        const cs_pattern *own = half == CS_BY_ROW ? &pattern->by_row : &pattern->by_column;
        cs_lines *lines = &factors->lines[half];
        lines->start = CS_SEND(sender, own->start, lines->count + 1);
        lines->index = CS_SEND(sender, own->index, lines->entries);
        lines->source = half == CS_BY_ROW ? NULL : CS_SEND(sender, pattern->source, lines->entries);
        lines->longest = half == CS_BY_ROW ? pattern->longest_row : pattern->longest_column;
    }
}

int64_t cs_factors_table_bytes(cs_factors *factors, cs_send_plan send) {
    cs_sender sender = {0};
    send(&sender, factors);
    return sender.arena.used;
}

cs_status cs_factors_find_tables(cs_factors *factors, cs_pass *pass, cs_send_plan send, cs_buffer *tables) {
    cs_context *context = pass->context;
    if (tables)
        cs_buffer_retain(factors->tables = tables);
    else
        CS_CHECK(cs_context_buffer(context,
                                   context->backend->on_host ? 0 : cs_factors_table_bytes(factors, send),
                                   &factors->tables, pass->err));
    cs_sender sender = {context, tables ? NULL : pass->queue, {factors->tables->data, 0}, .err = pass->err};
    send(&sender, factors);
    return sender.status;
}
