/* The stages of backend/vector_ops.h on the CPU. */
#include "cpu/groups.h"

INLINE void stage_element(cs_dtype dtype, const cs_stage_args *args, cs_stage_task task, cs_vector vector,
                          int v, int64_t k, cs_stage_rule rule, group_readings *group) {
    cs_readings readings = readings_at(group, v);
    cs_stage_one(args, dtype, task, beside(vector, v), k, rule, &readings);
    keep_readings(group, v, readings);
}

INLINE void stage_group(cs_dtype dtype, const cs_stage_args *args, cs_vector vector, const int size,
                        cs_stage_task task, int64_t first, int64_t last) {
    cs_stage_rule rules[GROUP];
    group_readings readings;
    /* Most corrections in double precision shift nothing and spare no vector, and can go by strips. */
    bool plain = (task == CS_START || task == CS_CORRECT) && !cs_dtype_is_single(dtype);
    for (int v = 0; v < size; v++) {
        rules[v] = cs_stage_rule_of(args, beside(vector, v));
        keep_readings(&readings, v, (cs_readings){0});
        plain &= rules[v].shift == 0 && !rules[v].finished;
    }
    for (int64_t k = first; k < last; k++) {
        fetch_row(args->working, dtype, vector, size, k + AHEAD, last);
        if (task != CS_SPAN)
            fetch_row(args->wide, cs_dtype_widened(dtype), vector, size, k + AHEAD, last);
        int done = 0;
        for (; plain && args->exponents.data && k < args->visible && done + STRIP <= size; done += STRIP) {
            SIDE_BY_SIDE
            for (int v = 0; v < STRIP; v++) {
                stage_element(dtype, args, task, vector, done + v, k, (cs_stage_rule){0}, &readings);
            }
        }
#pragma GCC unroll 1
        for (int v = done; v < size; v++)
            stage_element(dtype, args, task, vector, v, k, rules[v], &readings);
    }
    for (int v = 0; !args->quiet && v < size; v++)
        for (int which = 0; which < CS_READINGS; which++)
            raise_gauge(cs_stage_gauge(args, beside(vector, v), which), readings.value[which][v]);
}

INLINE void stage_as(cs_dtype dtype, const cs_stage_args *args, int64_t item, int64_t first, int64_t last) {
#define CASE(task) \
    case task: IN_GROUPS(stage_group, dtype, args, item, task, first, last) break
    switch (args->task) {
        CASE(CS_SPAN);
        CASE(CS_LOAD);
        CASE(CS_NARROW);
        CASE(CS_START);
        CASE(CS_CORRECT);
        CASE(CS_STORE);
        CASE(CS_ROUND);
    }
#undef CASE
}

VECTORIZED static void stage_elements(const void *record, int64_t item, int64_t first, int64_t last) {
    const cs_stage_args args = *(const cs_stage_args *)record;
    WITH_DTYPE(stage_as, args.dtype, &args, item, first, last)
}

cs_status cs_cpu_stage(cs_queue *queue, const cs_stage_args *args, cs_error *err) {
    return cs_share_out(queue, stage_elements, args, args->items, args->length, args->length * args->each,
                        err);
}
