/* The dense operations on the CPU, each a loop over the items of a stack. */
#include "backend/dense_math.h"
#include "cpu/dense_items.h"
#include "cpu/lapack.h"

/* OpenBLAS takes a lock in every call, on which threads with smaller items than this lose more than they
 * gain.
 */
enum { SHARED_LAPACK_ORDER = 48 };

typedef struct {
    cs_item_op op;
    const void *args;
    int64_t count, run;
} item_loop;

static cs_status run_items(void *arg, int64_t index, int thread, cs_error *err) {
    const item_loop *loop = arg;
    const int64_t end = cs_min((index + 1) * loop->run, loop->count);
    for (int64_t item = index * loop->run; item < end; item++)
        loop->op(loop->args, item);
    return CS_OK;
}

static cs_status on_threads(cs_queue *queue, int threads, cs_item_op op, const void *args, int64_t count,
                            int64_t elements, cs_error *err) {
    item_loop loop = {op, args, count, cs_items_a_task(elements)};
    return cs_workers_run(queue->workers, threads, cs_ceil_div(count, loop.run), run_items, &loop, err);
}

cs_status cs_each_item(cs_queue *queue, cs_item_op op, const void *args, int64_t count, int64_t elements,
                       cs_error *err) {
    return on_threads(queue, CS_MAX_THREADS, op, args, count, elements, err);
}

cs_status cs_require_lapack(cs_error *err) {
    return cs_lapack_is_bound() ? CS_OK : CS_FAIL(err, CS_BAD_VALUE, "SciPy's LAPACK has not been bound");
}

cs_status cs_each_lapack_item(cs_queue *queue, cs_item_op op, const void *args, const cs_view *a,
                              int64_t elements, cs_error *err) {
    CS_CHECK(cs_require_lapack(err));
    const bool shared = a->rows >= SHARED_LAPACK_ORDER && elements < CS_SERIAL_BLAS_ELEMENTS;
    return on_threads(queue, shared ? CS_MAX_THREADS : 1, op, args, a->count, elements, err);
}

static void raise_measure(cs_report *report, cs_measure measure, double value) {
    report->value[measure] = cs_worse(report->value[measure], value);
}

typedef struct {
    double sum, peak;
} column_size;

/* Inlined with a constant dtype. Four running values hide the latency of the additions. */
static inline __attribute__((always_inline)) column_size measure_as(cs_dtype dtype, const char *column,
                                                                    int64_t rows) {
    enum { WAYS = 4 };
    double sum[WAYS] = {0}, peak[WAYS] = {0};
    for (int64_t first = 0; first < rows; first += WAYS) {
        for (int way = 0; way < WAYS && first + way < rows; way++) {
            const double size =
                cs_magnitude(dtype, cs_load(dtype, column + (first + way) * cs_dtype_size(dtype)));
            sum[way] += size;
            peak[way] = size > peak[way] ? size : peak[way];
        }
    }
    const double total = (sum[0] + sum[1]) + (sum[2] + sum[3]);
    const double largest = cs_worse(cs_worse(peak[0], peak[1]), cs_worse(peak[2], peak[3]));
    return (column_size){total, isnan(total) ? total : largest};
}

static column_size measure_column(const cs_view *a, int64_t item, int64_t col, int64_t rows) {
    const char *column = cs_view_at(a, item, 0, col);
    switch (a->dtype) {
    case CS_FLOAT32: return measure_as(CS_FLOAT32, column, rows);
    case CS_FLOAT64: return measure_as(CS_FLOAT64, column, rows);
    case CS_COMPLEX64: return measure_as(CS_COMPLEX64, column, rows);
    default: return measure_as(CS_COMPLEX128, column, rows);
    }
}

static void restrict_item(const void *record, int64_t item) {
    const cs_restrict_args *args = record;
    for (int64_t col = 0; col < args->a.cols; col++)
        for (int64_t row = 0; row < args->a.rows; row++)
            cs_restrict_entry(args, item, row, col);
}

static cs_status restrict_band(cs_queue *queue, const cs_restrict_args *args, cs_error *err) {
    return cs_each_item(queue, restrict_item, args, args->a.count, args->a.rows * args->a.cols, err);
}

static void norm_item(const void *record, int64_t item) {
    const cs_norm_args *args = record;
    for (int64_t col = 0; col < args->a.cols; col++)
        raise_measure(&args->reports[item], args->measure,
                      measure_column(&args->a, item, col, args->a.rows).sum);
}

static cs_status norm(cs_queue *queue, const cs_norm_args *args, cs_error *err) {
    return cs_each_item(queue, norm_item, args, args->a.count, args->a.rows * args->a.cols, err);
}

static cs_status getrf_workspace(cs_queue *queue, const cs_getrf_args *args, int64_t *bytes, cs_error *err) {
    *bytes = 0;
    return CS_OK;
}

static void getrf_item(const void *record, int64_t item) {
    const cs_getrf_args *args = record;
    const cs_view *a = &args->a;
    const int m = (int)a->rows, n = (int)a->cols, lda = (int)cs_view_leading(a);
    int info; /* `inspect` finds zero pivots */
    cs_lapack[a->dtype].getrf(&m, &n, cs_view_at(a, item, 0, 0), &lda, args->pivots + item * cs_min(m, n),
                              &info);
}

static cs_status getrf(cs_queue *queue, const cs_getrf_args *args, cs_error *err) {
    return cs_each_lapack_item(queue, getrf_item, args, &args->a, args->a.rows * args->a.cols, err);
}

static void getrs_item(const void *record, int64_t item) {
    const cs_getrs_args *args = record;
    const cs_view *lu = &args->lu, *b = &args->b;
    const int n = (int)lu->rows, nrhs = (int)b->cols;
    const int lda = (int)cs_view_leading(lu), ldb = (int)cs_view_leading(b);
    int info; /* only reports bad arguments */
    cs_lapack[lu->dtype].getrs(&"NTC"[args->trans], &n, &nrhs, cs_view_at(lu, item, 0, 0), &lda,
                               args -> pivots + item * n, cs_view_at(b, item, 0, 0), &ldb, &info);
}

static cs_status getrs(cs_queue *queue, const cs_getrs_args *args, cs_error *err) {
    const int64_t elements = args->b.rows * cs_max(args->b.rows, args->b.cols);
    return cs_each_lapack_item(queue, getrs_item, args, &args->b, elements, err);
}

static void inspect_item(const void *record, int64_t item) {
    const cs_inspect_args *args = record;
    const cs_view *lu = &args->lu;
    const int64_t steps = cs_min(lu->rows, lu->cols);
    cs_report *report = &args->reports[item];
    for (int64_t col = 0; col < lu->cols; col++) {
        double peak = measure_column(lu, item, col, cs_min(col + 1, lu->rows)).peak;
        if (args->orphan)
            peak += 0 * measure_column(lu, item, col, lu->rows).peak;
        raise_measure(report, args->orphan ? CS_NORM : CS_PEAK, peak);
        if (col >= steps)
            continue;
        const double pivot = cs_magnitude(lu->dtype, cs_load(lu->dtype, cs_view_at(lu, item, col, col)));
        raise_measure(report, CS_PIVOT, cs_pivot_measure(lu->dtype, pivot, peak));
        if (pivot == 0)
            raise_measure(report, CS_ZERO_PIVOT, (double)(steps - col));
        int32_t *row = &args->pivots[item * steps + col];
        *row = (int32_t)cs_clamp(*row, 1, lu->rows);
    }
}

static cs_status inspect(cs_queue *queue, const cs_inspect_args *args, cs_error *err) {
    return cs_each_item(queue, inspect_item, args, args->lu.count, args->lu.rows * args->lu.cols, err);
}

static int64_t first_peak(const cs_view *x, int64_t item) {
    int64_t best = 0;
    double peak = 0;
    for (int64_t row = 0; row < x->rows; row++) {
        const double size = cs_magnitude(x->dtype, cs_load(x->dtype, cs_view_at(x, item, row, 0)));
        if (size > peak) {
            peak = size;
            best = row;
        }
    }
    return best;
}

static void fill_item(const void *record, int64_t item) {
    const cs_fill_args *args = record;
    const cs_view *x = &args->x;
    const bool identity = args->kind == CS_IDENTITY, unit = identity || args->kind == CS_PEAK_UNIT;
    const double scale = identity ? 1 : cs_test_scale(args->reports[item].value[CS_NORM]);
    const int64_t one = args->kind == CS_PEAK_UNIT ? first_peak(x, item) : args->first_column;
    for (int64_t col = 0; col < x->cols; col++) {
        for (int64_t row = 0; row < x->rows; row++) {
            char *entry = cs_view_at(x, item, row, col);
            const cs_element value =
                unit ? cs_make_element(row == one + col, 0)
                     : cs_test_entry(args->kind, x->dtype, cs_load(x->dtype, entry), row, x->rows);
            cs_store(x->dtype, entry, cs_make_element(value.re * scale, value.im * scale));
        }
    }
}

static cs_status fill(cs_queue *queue, const cs_fill_args *args, cs_error *err) {
    return cs_each_item(queue, fill_item, args, args->x.count, args->x.rows * args->x.cols, err);
}

static cs_status summarize(cs_queue *queue, const cs_summarize_args *args, cs_error *err) {
    for (int64_t item = 0; item < args->count; item++)
        for (int measure = 0; measure < CS_MEASURES; measure++)
            raise_measure(args->summary, measure, cs_relative_measure(&args->reports[item], measure));
    return CS_OK;
}

static void determinant_item(const void *record, int64_t item) {
    const cs_determinant_args *args = record;
    cs_store_determinant(&args->out, item, cs_pivot_product(args, item, 0, 1));
}

static cs_status determinant(cs_queue *queue, const cs_determinant_args *args, cs_error *err) {
    return cs_each_item(queue, determinant_item, args, args->lu.count, args->lu.rows, err);
}

const cs_dense_ops cs_cpu_dense_ops = {
    .restrict_band = restrict_band,
    .norm = norm,
    .getrf_workspace = getrf_workspace,
    .getrf = getrf,
    .getrs = getrs,
    .inspect = inspect,
    .fill = fill,
    .summarize = summarize,
    .determinant = determinant,
};
