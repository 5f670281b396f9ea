/* vendor.h for the strict backend. It checks addresses, records calls and returns statuses. Only
 * csrlsvqr computes, densely, so that the judge has answers to weigh. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "strict.h"

struct cs_handle {
    cs_handle_kind kind;
    int ordinal, base;
    int64_t generation;
};

__attribute__((format(printf, 1, 2))) static void note(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    strict_lock();
    const size_t used = strlen(strict.log);
    vsnprintf(strict.log + used, sizeof strict.log - used, format, arguments);
    strict_unlock();
    va_end(arguments);
}

static cs_status begin(const char *name, const cs_handle *handle, cs_handle_kind kind, cs_error *err) {
    static const char *const names[] = {
        [2] = "CUSOLVER_STATUS_ALLOC_FAILED", [7] = "CUSOLVER_STATUS_INTERNAL_ERROR"};
    CS_CHECK(strict_call(name, err));
    strict_check_owner("a handle", handle->ordinal, handle->generation);
    if (handle->kind != kind)
        strict_breach("%s got the wrong kind of handle", name);
    strict_lock();
    const int status = (int)strict.vendor_status;
    strict.vendor_status = 0;
    strict_unlock();
    if (!status)
        return CS_OK;
    cs_describe(err, status == 2 ? CS_NO_DEVICE_MEMORY : CS_DEVICE_FAILED, "%s failed with %s", name,
                names[status]);
    cs_blame_vendor(err, status, names[status], name);
    return err->status;
}

static cs_status create(cs_handle_kind kind, cs_handle **out, cs_error *err) {
    CS_CHECK(strict_call("create", err));
    *out = malloc(sizeof **out);
    strict_lock();
    **out = (cs_handle){kind, strict_ordinal(), 0, strict.generation};
    strict.handles++;
    strict_unlock();
    return CS_OK;
}

static void destroy(cs_handle *handle) {
    strict_check_owner("a handle", handle->ordinal, handle->generation);
    strict_lock();
    strict.handles--;
    strict_unlock();
    free(handle);
}

static cs_status set_stream(cs_handle *dense, uintptr_t stream, cs_error *err) {
    CS_CHECK(begin("set_stream", dense, CS_SOLVER_DN, err));
    note("set_stream %zu\n", (size_t)stream);
    return CS_OK;
}

static cs_status set_index_base(cs_handle *descriptor, int base, cs_error *err) {
    CS_CHECK(begin("set_index_base", descriptor, CS_MATRIX_DESCRIPTOR, err));
    descriptor->base = base;
    return CS_OK;
}

/* Under the lock. */
static bool is_late(uintptr_t stream) {
    return stream && stream == (uintptr_t)strict.late_stream;
}

static cs_status catch_up(cs_queue *cpu, void *stream, cs_error *err) {
    if (is_late(*(uintptr_t *)stream)) {
        memcpy((void *)strict.late_to, (void *)strict.late_from, (size_t)strict.late_bytes);
        strict.late_stream = 0;
    }
    return CS_OK;
}

static cs_status await_stream(uintptr_t stream, cs_error *err) {
    if (stream)
        note("await_stream %zu\n", (size_t)stream);
    strict_lock();
    catch_up(NULL, &stream, err);
    strict_unlock();
    return strict_call("await_stream", err);
}

static cs_status follow_stream(cs_queue *queue, uintptr_t stream, cs_event *link, bool *busy, cs_error *err) {
    note("follow_stream %zu\n", (size_t)stream);
    strict_lock();
    *busy = is_late(stream);
    strict_unlock();
    return *busy ? strict_defer(queue, "follow_stream", catch_up, &stream, sizeof stream, err)
                 : strict_call("follow_stream", err);
}

static void reach_matrix(const void *matrix, cs_dtype dtype, int rows, int cols, int ld) {
    strict_reach(matrix, ((int64_t)ld * (cols - 1) + rows) * cs_dtype_size(dtype));
}

static cs_status buffer_size(cs_handle *handle, const cs_vendor_dense *args, int *elements, cs_error *err) {
    *elements = args->m + args->n;
    return begin("buffer_size", handle, CS_SOLVER_DN, err);
}

static void reach_operands(const cs_vendor_dense *args) {
    const cs_vendor_routine routine = args->routine;
    const cs_dtype dtype = args->dtype;
    const int m = args->m, n = args->n, k = args->k, steps = (int)cs_min(m, n);
    const bool applies = routine == CS_ORMQR;
    reach_matrix(args->a, dtype, applies && args->right ? n : m, applies ? k : n, args->lda);
    reach_matrix(args->b, dtype, m, applies ? n : k, args->ldb);
    reach_matrix(args->tau, dtype, applies ? k : steps, 1, 0);
    reach_matrix(args->workspace, dtype, routine == CS_GETRF ? m + n : args->lwork, 1, 0);
    reach_matrix(args->pivots, CS_INT32, steps, 1, 0);
    reach_matrix(args->info, CS_INT32, 1, 1, 0);
}

static cs_status call_dense(cs_handle *handle, const cs_vendor_dense *args, cs_error *err) {
    const char *dtype = cs_dtype_name(args->dtype);
    const int m = args->m, n = args->n, k = args->k, lda = args->lda, ldb = args->ldb, lwork = args->lwork;
    CS_CHECK(begin("dense", handle, CS_SOLVER_DN, err));
    reach_operands(args);
    switch (args->routine) {
    case CS_GETRF: note("getrf %s m=%d n=%d lda=%d\n", dtype, m, n, lda); break;
    case CS_GETRS:
        note("getrs %s trans=%d n=%d nrhs=%d lda=%d ldb=%d\n", dtype, args->trans, n, k, lda, ldb);
        break;
    case CS_POTRF: note("potrf %s upper=%d n=%d lda=%d lwork=%d\n", dtype, args->upper, n, lda, lwork); break;
    case CS_POTRS:
        note("potrs %s upper=%d n=%d nrhs=%d lda=%d ldb=%d\n", dtype, args->upper, n, k, lda, ldb);
        break;
    case CS_GEQRF: note("geqrf %s m=%d n=%d lda=%d lwork=%d\n", dtype, m, n, lda, lwork); break;
    case CS_ORMQR:
        note("ormqr %s right=%d trans=%d m=%d n=%d k=%d lda=%d ldc=%d lwork=%d\n", dtype, args->right,
             args->trans, m, n, k, lda, ldb, lwork);
        break;
    }
    return CS_OK;
}

static void note_integers(const char *name, const int *address, int count) {
    const int *values = strict_reach(address, count * (int64_t)sizeof *values);
    note(" %s=", name);
    for (int i = 0; i < count && i < 64 && strict_sound(); i++)
        note("%s%d", i ? "," : "", values[i]);
}

static cs_status solve_densely(const cs_vendor_csrlsvqr *args, cs_error *err) {
    const int64_t n = args->m, size = cs_dtype_size(args->dtype), base = args->descriptor->base;
    const int *starts = strict_reach(args->row_starts, 0), *columns = strict_reach(args->columns, 0);
    const char *values = strict_reach(args->values, 0);
    char *memory = calloc((size_t)(n * (n * size + 4)), 1);
    int32_t *pivots = (int32_t *)(memory + n * n * size);
    const cs_view a = cs_view_packed(memory, args->dtype, 1, n, n);
    const cs_view x = cs_view_vector(strict_reach(args->x, 0), args->dtype, n);
    for (int64_t row = 0; row < n; row++)
        for (int64_t k = starts[row] - base; k < starts[row + 1] - base; k++)
            memcpy(cs_view_at(&a, 0, row, columns[k] - base), values + k * size, (size_t)size);
    memcpy(x.data, strict_reach(args->b, 0), (size_t)(n * size));
    cs_queue *cpu = NULL;
    cs_status status;
    CS_TRY(strict.cpu->queue_create(&(cs_queue_options){0}, &cpu, err));
    CS_TRY(strict.cpu->dense->getrf(cpu, &(cs_getrf_args){a, pivots, .batched = false}, err));
    status = strict.cpu->dense->getrs(cpu, &(cs_getrs_args){a, x, pivots, .trans = CS_NO_TRANSPOSE}, err);
done:
    strict.cpu->queue_destroy(cpu);
    free(memory);
    return status;
}

static cs_status csrlsvqr(cs_handle *sparse, const cs_vendor_csrlsvqr *args, int *singularity,
                          cs_error *err) {
    CS_CHECK(begin("csrlsvqr", sparse, CS_SOLVER_SP, err));
    reach_matrix(args->values, args->dtype, args->nnz, 1, 0);
    reach_matrix(args->b, args->dtype, args->m, 1, 0);
    reach_matrix(args->x, args->dtype, args->m, 1, 0);
    strict_lock();
    note("csrlsvqr %s m=%d nnz=%d base=%d reorder=%d", cs_dtype_name(args->dtype), args->m, args->nnz,
         args->descriptor->base, args->reorder);
    note_integers("rowptr", args->row_starts, args->m + 1);
    note_integers("colind", args->columns, args->nnz);
    note("\n");
    *singularity = (int)strict.singularity;
    const cs_status status = strict_sound() ? solve_densely(args, err) : CS_OK;
    strict_unlock();
    return status;
}

const cs_vendor strict_vendor = {
    .create = create,
    .destroy = destroy,
    .set_stream = set_stream,
    .set_index_base = set_index_base,
    .await_stream = await_stream,
    .follow_stream = follow_stream,
    .locate = strict_locate,
    .buffer_size = buffer_size,
    .dense = call_dense,
    .csrlsvqr = csrlsvqr,
};
