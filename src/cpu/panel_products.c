/* The products with a panel of backend/vector_ops.h on the CPU. Each sum is one thread's, in a fixed order.
 */
#include "cpu/groups.h"

/* A strip of the panel's columns, from `left` on. Summing by runs of rows keeps a long sum's error small. */
INLINE void project_group(cs_dtype dtype, const cs_product_args *args, cs_vector vector, const int size,
                          int64_t left) {
    enum { RUN = 1024 };
    const int count = (int)cs_min(STRIP, args->width - left);
    cs_element totals[GROUP][STRIP] = {0};
    for (int64_t top = 0; top < args->length; top += RUN) {
        cs_element sums[GROUP][STRIP];
        memset(sums, 0, (size_t)size * sizeof *sums);
        for (int64_t k = top; k < cs_min(top + RUN, args->length); k++) {
            cs_element row[STRIP];
            for (int j = 0; j < STRIP; j++)
                row[j] = cs_panel_load(args, dtype, vector.item, k, left + cs_min(j, count - 1));
            for (int v = 0; v < size; v++) {
                const cs_element factor = cs_project_factor(args, dtype, beside(vector, v), k);
                for (int j = 0; j < STRIP; j++)
                    cs_add_product(&sums[v][j], dtype, row[j], factor);
            }
        }
        for (int v = 0; v < size; v++)
            for (int j = 0; j < count; j++)
                totals[v][j] =
                    cs_make_element(totals[v][j].re + sums[v][j].re, totals[v][j].im + sums[v][j].im);
    }
    for (int v = 0; v < size; v++)
        for (int j = 0; j < count; j++)
            cs_project_finish(args, dtype, beside(vector, v), left + j, totals[v][j]);
}

INLINE void project_as(cs_dtype dtype, const cs_product_args *args, int64_t item, int64_t left) {
    IN_GROUPS(project_group, dtype, args, item, left);
}

FUSED static void project_strips(const void *record, int64_t item, int64_t first, int64_t last) {
    const cs_product_args args = *(const cs_product_args *)record;
    for (int64_t strip = first; strip < last; strip++)
        WITH_DTYPE(project_as, args.dtype, &args, item, strip * STRIP)
}

cs_status cs_cpu_project(cs_queue *queue, const cs_product_args *args, cs_error *err) {
    return cs_share_out(queue, project_strips, args, args->items, cs_ceil_div(args->width, STRIP),
                        args->length * args->width * args->each, err);
}

INLINE void combine_group(cs_dtype dtype, const cs_product_args *args, cs_vector vector, const int size,
                          int64_t first, int64_t last) {
    for (int64_t k = first; k < last; k++) {
        cs_element sums[GROUP];
        memset(sums, 0, (size_t)size * sizeof *sums);
        for (int64_t j = 0; j < args->width; j++) {
            const cs_element entry = cs_panel_load(args, dtype, vector.item, k, j);
            for (int v = 0; v < size; v++)
                cs_add_product(&sums[v], dtype, entry,
                               cs_vector_load(args->small, dtype, beside(vector, v), j));
        }
        for (int v = 0; v < size; v++)
            cs_combine_finish(args, dtype, beside(vector, v), k, sums[v]);
    }
}

INLINE void combine_as(cs_dtype dtype, const cs_product_args *args, int64_t item, int64_t first,
                       int64_t last) {
    IN_GROUPS(combine_group, dtype, args, item, first, last);
}

FUSED static void combine_rows(const void *record, int64_t item, int64_t first, int64_t last) {
    const cs_product_args args = *(const cs_product_args *)record;
    WITH_DTYPE(combine_as, args.dtype, &args, item, first, last)
}

cs_status cs_cpu_combine(cs_queue *queue, const cs_product_args *args, cs_error *err) {
    return cs_share_out(queue, combine_rows, args, args->items, args->length,
                        args->length * args->width * args->each, err);
}
