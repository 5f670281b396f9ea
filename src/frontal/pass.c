#include "frontal/pass.h"

#include <string.h>

#include "device/staging.h"

#define MICROSECONDS_PER_CHECK 1e5
#define LAUNCH_MICROSECONDS 10
#define ENTRIES_A_MICROSECOND 1e4

cs_status cs_pass_pace(cs_pass *pass, double microseconds) {
    pass->unchecked += LAUNCH_MICROSECONDS + microseconds;
    if (pass->unchecked < MICROSECONDS_PER_CHECK)
        return CS_OK;
    pass->unchecked = 0;
    CS_CHECK(pass->context->backend->drain(pass->queue, pass->err));
    return cs_workers_poll(pass->context->workers, pass->err);
}

cs_status cs_pass_pace_entries(cs_pass *pass, int64_t entries) {
    return cs_pass_pace(pass, (double)entries * (double)cs_pass_vectors(pass) / ENTRIES_A_MICROSECOND);
}

cs_status cs_pass_move(cs_pass *pass, cs_move_args args) {
    args.dtype = pass->dtype;
    args.items = pass->items;
    args.each = pass->each;
    return pass->context->backend->vectors->move(pass->queue, &args, pass->err);
}

cs_status cs_pass_zero(cs_pass *pass, cs_stack vectors) {
    const int64_t bytes = cs_pass_vectors(pass) * vectors.stride * cs_dtype_size(pass->dtype);
    return bytes == 0 ? CS_OK : pass->context->backend->zero(pass->queue, vectors.data, bytes, pass->err);
}

static cs_view doubles(const void *data, int64_t bytes) {
    return cs_view_vector(data, CS_FLOAT64, bytes / (int64_t)sizeof(double));
}

cs_status cs_pass_upload(cs_pass *pass, void *device, const void *host, int64_t bytes) {
    return cs_upload(pass->context, pass->queue, doubles(device, bytes), doubles(host, bytes), pass->err);
}

cs_status cs_pass_download(cs_pass *pass, void *host, const void *device, int64_t bytes) {
    return cs_download(pass->context, pass->queue, doubles(host, bytes), doubles(device, bytes), pass->err);
}

cs_status cs_pass_download_with(cs_pass *pass, void *host, const void *device, int64_t bytes,
                                cs_view host_view, cs_view device_view) {
    cs_context *context = pass->context;
    void *mailbox;
    if (context->backend->on_host || bytes > CS_MAILBOX_BYTES) {
        CS_CHECK(cs_pass_download(pass, host, device, bytes));
        return cs_download(context, pass->queue, host_view, device_view, pass->err);
    }
    CS_CHECK(cs_context_mailbox(context, &mailbox, pass->err));
    CS_CHECK(context->backend->transfer(pass->queue, CS_TO_HOST, mailbox, device, bytes, pass->err));
    CS_CHECK(cs_download(context, pass->queue, host_view, device_view, pass->err));
    memcpy(host, mailbox, (size_t)bytes);
    return CS_OK;
}

cs_status cs_pass_download_stack(cs_pass *pass, cs_view host, cs_stack device) {
    return cs_download(pass->context, pass->queue, host,
                       cs_view_packed(device.data, host.dtype, host.count, device.stride, 1), pass->err);
}
