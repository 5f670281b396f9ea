#include "sparse/pass.h"

#include "device/staging.h"

/* Elements that a GPU streams in about 50 ms. */
#define ELEMENTS_PER_CHECK 4e9
/* A launch takes as long as this many. */
#define LAUNCH_ELEMENTS 1e6

cs_status cs_pass_pace(cs_pass *pass, double elements) {
    pass->unchecked += LAUNCH_ELEMENTS + elements * (double)cs_pass_vectors(pass);
    if (pass->unchecked < ELEMENTS_PER_CHECK)
        return CS_OK;
    pass->unchecked = 0;
    CS_CHECK(pass->context->backend->drain(pass->queue, pass->err));
    return cs_workers_poll(pass->context->workers, pass->err);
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
