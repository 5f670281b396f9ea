/* Puts a plan's tables on a device. */
#include "sparse/qr/qr.h"

static cs_lines send_lines(cs_sender *sender, const cs_pattern *pattern, const int64_t *source) {
    cs_lines lines = {.count = pattern->rows, .entries = cs_pattern_entries(pattern)};
    lines.start = CS_SEND(sender, pattern->start, lines.count + 1);
    lines.index = CS_SEND(sender, pattern->index, lines.entries);
    lines.source = source ? CS_SEND(sender, source, lines.entries) : NULL;
    return lines;
}

static void send_plan(cs_sender *sender, const cs_plan *plan, cs_resident *out) {
    const int64_t cols = plan->pattern->by_row.cols, entries = cs_pattern_entries(&plan->pattern->by_row);
    out->lines[CS_BY_ROW] = send_lines(sender, &plan->pattern->by_row, NULL);
    out->lines[CS_BY_COLUMN] = send_lines(sender, &plan->pattern->by_column, plan->pattern->source);
    out->order = CS_SEND(sender, plan->analysis->order, cols);
    out->pivot_slot = CS_SEND(sender, plan->pivot_slot, cols);
    out->sweeps = cs_sweeps_send(&plan->sweeps, sender);
    out->factoring = cs_tasks_send(&plan->factoring, sender);
    for (int adjoint = 0; adjoint < 2; adjoint++)
        out->reflecting[adjoint] = cs_tasks_send(&plan->reflecting[adjoint], sender);
    cs_qr_tables *tables = &out->tables;
    tables->jobs = CS_SEND(sender, plan->jobs.at, plan->jobs.count);
    tables->fronts = CS_SEND(sender, plan->fronts, plan->analysis->node_count);
    tables->tiles = CS_SEND(sender, plan->tiles.at, plan->tiles.count);
    tables->slot = CS_SEND(sender, plan->slot, plan->front_rows);
    tables->parent_col = CS_SEND(sender, plan->columns.parent_col, plan->columns.passed);
    tables->parent_row = CS_SEND(sender, plan->parent_row, plan->columns.passed);
    tables->entry_source = CS_SEND(sender, plan->entry_source, entries);
    tables->entry_target = CS_SEND(sender, plan->entry_target, entries);
}

int64_t cs_resident_bytes(const cs_plan *plan) {
    cs_sender sender = {0};
    cs_resident unused;
    if (plan->state == CS_PLAN_READY)
        send_plan(&sender, plan, &unused);
    return sender.arena.used;
}

cs_status cs_resident_create(cs_context *context, cs_queue *queue, const cs_plan *plan, cs_resident *out,
                             cs_error *err) {
    *out = (cs_resident){.plan = plan};
    CS_CHECK(cs_context_buffer(context, context->backend->on_host ? 0 : cs_resident_bytes(plan), &out->buffer,
                               err));
    cs_sender sender = {.context = context, .queue = queue, .arena = {out->buffer->data, 0}, .err = err};
    send_plan(&sender, plan, out);
    return sender.status;
}
