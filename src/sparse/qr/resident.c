/* Puts a plan's tables on a device, in one buffer. A backend on the host reads them where they are. */
#include "device/staging.h"
#include "sparse/qr/qr.h"

typedef struct {
    cs_context *context; /* NULL while only measuring */
    cs_queue *queue;
    cs_arena arena;
    cs_status status;
    cs_error *err;
} sender;

static const void *send_table(sender *self, const void *table, int64_t count, int64_t size) {
    if (self->context && self->context->backend->on_host)
        return table;
    void *place = cs_arena_take(&self->arena, count * size);
    const int64_t words = count * size / cs_dtype_size(CS_INT32);
    if (self->context && self->status == CS_OK)
        self->status = cs_upload(self->context, self->queue, cs_view_vector(place, CS_INT32, words),
                                 cs_view_vector(table, CS_INT32, words), self->err);
    return place;
}

#define SEND(table, count) send_table(self, (table), (count), sizeof *(table))

static cs_lines send_lines(sender *self, const cs_pattern *pattern, const int64_t *source) {
    cs_lines lines = {.count = pattern->rows, .entries = cs_pattern_entries(pattern)};
    lines.start = SEND(pattern->start, lines.count + 1);
    lines.index = SEND(pattern->index, lines.entries);
    lines.source = source ? SEND(source, lines.entries) : NULL;
    return lines;
}

static void send_plan(sender *self, const cs_plan *plan, cs_resident *out) {
    out->lines[CS_BY_ROW] = send_lines(self, &plan->pattern->by_row, NULL);
    out->lines[CS_BY_COLUMN] = send_lines(self, &plan->pattern->by_column, plan->pattern->source);
    out->position = SEND(plan->analysis->position, out->lines[CS_BY_COLUMN].count);
    out->pivot_slot = SEND(plan->pivot_slot, out->lines[CS_BY_COLUMN].count);
    cs_front_tables *tables = &out->tables;
    tables->fronts = SEND(plan->fronts, plan->analysis->node_count);
    tables->tiles = SEND(plan->tiles, plan->tile_count);
    tables->slot = SEND(plan->slot, plan->front_rows);
    tables->column = SEND(plan->column, plan->front_cols);
    tables->parent_col = SEND(plan->parent_col, plan->front_cols);
    tables->parent_row = SEND(plan->parent_row, plan->front_cols);
    tables->inflow_start = SEND(plan->inflow_start, plan->front_cols + 1);
    tables->inflow = SEND(plan->inflow, plan->front_cols - out->lines[CS_BY_COLUMN].count);
    tables->entry_source = SEND(plan->entry_source, out->lines[CS_BY_ROW].entries);
    tables->entry_target = SEND(plan->entry_target, out->lines[CS_BY_ROW].entries);
}

int64_t cs_resident_bytes(const cs_plan *plan) {
    sender self = {0};
    cs_resident unused;
    send_plan(&self, plan, &unused);
    return self.arena.used;
}

cs_status cs_resident_create(cs_context *context, cs_queue *queue, const cs_plan *plan, cs_resident *out,
                             cs_error *err) {
    *out = (cs_resident){.plan = plan};
    CS_CHECK(cs_context_buffer(context, context->backend->on_host ? 0 : cs_resident_bytes(plan), &out->buffer,
                               err));
    sender self = {.context = context, .queue = queue, .arena = {out->buffer->data, 0}, .err = err};
    send_plan(&self, plan, out);
    return self.status;
}
