/* The checks on a caller's device addresses. */
#include "device/operand.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <unistd.h>

#include "backend/vendor.h"
#include "base/alloc.h"
#include "device/staging.h"

/* The null, legacy and per-thread streams are 0, 1 and 2. Any other is a pointer into the driver's heap. */
enum { LAST_NAMED_STREAM = 2 };

cs_status cs_check_size(const char *name, int size, cs_error *err) {
    return size >= 0 ? CS_OK : CS_FAIL(err, CS_BAD_VALUE, "%s must not be negative, but is %d", name, size);
}

cs_status cs_check_stream(const char *name, uintptr_t stream, cs_error *err) {
    if (stream <= LAST_NAMED_STREAM)
        return CS_OK;
    /* The kernel reads a path for us, and answers EFAULT where we would crash. */
    const char *address = (const char *)stream;
    if (stream % sizeof(void *) == 0 && (access(address, F_OK) == 0 || errno != EFAULT))
        return CS_OK;
    return CS_FAIL(err, CS_BAD_VALUE, "%s: 0x%" PRIxPTR " is not a CUDA stream", name, stream);
}

static cs_status await_writer(cs_context *context, const cs_operand *operand, cs_error *err) {
    if (!operand->stream)
        return CS_OK;
    CS_CHECK(cs_check_stream(operand->name, operand->stream, err));
    return context->device->plugin->vendor->await_stream(operand->stream, err);
}

static cs_status check_context(const cs_operand *operand, const cs_location *where, cs_error *err) {
    if (where->on_device)
        return CS_OK;
    return CS_FAIL(err, CS_BAD_VALUE,
                   "%s belongs to another CUDA context; allocate it in the primary one (in PyCUDA, import "
                   "pycuda.autoprimaryctx)",
                   operand->name);
}

static cs_status check_place(cs_context *context, const cs_operand *operand, int64_t *room, cs_error *err) {
    cs_location where;
    const int ordinal = context->device->ordinal;
    if (!operand->address)
        return CS_FAIL(err, CS_BAD_VALUE, "%s is a null pointer", operand->name);
    CS_CHECK(context->device->plugin->vendor->locate(operand->address, &where, err));
    if (where.ordinal < 0)
        return CS_FAIL(
            err, CS_BAD_VALUE,
            "%s: %p is not device memory; it is a host pointer, or it has been freed. Copy host data "
            "with DeviceBuffer.from_host",
            operand->name, operand->address);
    if (where.ordinal != ordinal)
        return CS_FAIL(err, CS_BAD_VALUE, "%s is on cuda:%d, but the handle is on cuda:%d", operand->name,
                       where.ordinal, ordinal);
    CS_CHECK(check_context(operand, &where, err));
    *room = operand->bytes == CS_UNKNOWN ? where.bytes : cs_min(operand->bytes, where.bytes);
    return CS_OK;
}

cs_status cs_check_operand(cs_context *context, cs_operand *operand, cs_dtype dtype, int64_t elements,
                           cs_error *err) {
    const char *name = operand->name;
    const int64_t size = cs_dtype_size(dtype);
    int64_t room;
    if (operand->dtype != CS_UNKNOWN && operand->dtype != (int)dtype)
        return CS_FAIL(err, CS_BAD_TYPE, "%s must hold %s, not %s", name, cs_dtype_name(dtype),
                       cs_dtype_name((cs_dtype)operand->dtype));
    operand->used = cs_size_mul(elements, size);
    if (elements == 0)
        return CS_OK;
    CS_CHECK(check_place(context, operand, &room, err));
    if ((uintptr_t)operand->address % (uintptr_t)size != 0)
        return CS_FAIL(err, CS_BAD_VALUE, "%s: %p is not aligned for %s", name, operand->address,
                       cs_dtype_name(dtype));
    if (room < operand->used)
        return CS_FAIL(err, CS_BAD_VALUE,
                       "%s is too small: it holds %" PRId64 " elements of %s, and %" PRId64 " are needed",
                       name, room / size, cs_dtype_name(dtype), elements);
    return await_writer(context, operand, err);
}

cs_status cs_check_span(cs_context *context, const cs_operand *operand, int *ordinal, cs_error *err) {
    *ordinal = context->device->ordinal;
    for (int64_t covered = 0; covered < operand->bytes;) {
        const void *address = (const void *)((uintptr_t)operand->address + (uintptr_t)covered);
        cs_location where;
        CS_CHECK(context->device->plugin->vendor->locate(address, &where, err));
        if (covered == 0 && where.ordinal >= 0 && where.ordinal != *ordinal) {
            *ordinal = where.ordinal;
            return CS_OK;
        }
        if (where.ordinal != *ordinal || where.bytes <= 0)
            return CS_FAIL(err, CS_BAD_VALUE,
                           "%s says that it is on a GPU, but %p is not device memory: it has been freed, or "
                           "its shape or strides are wrong",
                           operand->name, address);
        CS_CHECK(check_context(operand, &where, err));
        covered += where.bytes;
    }
    return await_writer(context, operand, err);
}

cs_status cs_check_view(cs_context *context, const char *name, const cs_view *view, cs_error *err) {
    if (!view->on_device)
        return CS_OK;
    const int64_t lengths[] = {view->count, view->rows, view->cols};
    const int64_t strides[] = {view->item_stride, view->row_stride, view->col_stride};
    uintptr_t start = (uintptr_t)view->data;
    int64_t bytes = cs_dtype_size(view->dtype);
    for (int axis = 0; axis < 3; axis++) {
        const int64_t stride = cs_max(strides[axis], -INT64_MAX);
        const int64_t reach = cs_size_mul(lengths[axis] - 1, cs_max(stride, -stride));
        start -= stride < 0 ? (uintptr_t)reach : 0;
        bytes = cs_size_add(bytes, reach);
    }
    int ordinal;
    CS_CHECK(cs_check_span(context, &(cs_operand){name, (void *)start, .bytes = bytes}, &ordinal, err));
    if (ordinal == context->device->ordinal)
        return CS_OK;
    return CS_FAIL(err, CS_BAD_VALUE, "%s says that it is on cuda:%d, but its memory is on cuda:%d", name,
                   context->device->ordinal, ordinal);
}

cs_status cs_check_matrix(cs_context *context, cs_operand *operand, cs_dtype dtype, int rows, int cols,
                          const char *leading, int ld, cs_error *err) {
    if (ld < cs_max(rows, 1))
        return CS_FAIL(err, CS_BAD_VALUE, "%s must be at least %d, the rows of %s, but is %d", leading,
                       (int)cs_max(rows, 1), operand->name, ld);
    return cs_check_operand(context, operand, dtype, rows && cols ? (int64_t)ld * (cols - 1) + rows : 0, err);
}

cs_status cs_check_disjoint(const cs_operand *const *operands, int count, cs_error *err) {
    for (int i = 0; i < count; i++) {
        for (int j = 0; j < i; j++) {
            const cs_operand *a = operands[j], *b = operands[i];
            const uintptr_t first = (uintptr_t)a->address, second = (uintptr_t)b->address;
            if (a->used && b->used && first < second + (uintptr_t)b->used &&
                second < first + (uintptr_t)a->used)
                return CS_FAIL(err, CS_BAD_VALUE, "%s and %s overlap", a->name, b->name);
        }
    }
    return CS_OK;
}

cs_status cs_check_finite(cs_context *context, const cs_operand *operand, cs_dtype dtype, int rows, int cols,
                          int ld, cs_error *err) {
    if (operand->used == 0)
        return CS_OK;
    cs_view matrix = cs_view_packed(operand->address, dtype, 1, ld, cols);
    matrix.rows = rows;
    cs_queue *queue;
    void *report;
    double norm;
    CS_CHECK(cs_context_queue(context, 0, &queue, err));
    CS_CHECK(cs_context_scratch(context, sizeof(cs_report), &report, err));
    CS_CHECK(context->backend->zero(queue, report, sizeof(cs_report), err));
    CS_CHECK(context->backend->dense->norm(queue, &(cs_norm_args){matrix, report, CS_NORM}, err));
    CS_CHECK(cs_download(context, queue, cs_view_vector(&norm, CS_FLOAT64, 1),
                         cs_view_vector(&((cs_report *)report)->value[CS_NORM], CS_FLOAT64, 1), err));
    return isnan(norm) ? CS_FAIL(err, CS_BAD_VALUE, "%s must not contain infs or NaNs", operand->name)
                       : CS_OK;
}

cs_status cs_fetch_integers(cs_context *context, const cs_operand *operand, int32_t **out, cs_error *err) {
    const int64_t count = operand->used / cs_dtype_size(CS_INT32);
    cs_queue *queue;
    CS_CHECK(cs_context_queue(context, 0, &queue, err));
    CS_CHECK(CS_NEW(*out, count, err));
    return cs_download(context, queue, cs_view_vector(*out, CS_INT32, count),
                       cs_view_vector(operand->address, CS_INT32, count), err);
}
