/* What the CPU's loops over vectors share. Each is compiled for a constant dtype and task, on a copy of its
 * record that no store can alias. */
#ifndef CS_CPU_GROUPS_H
#define CS_CPU_GROUPS_H

/* Without these, a loop that chooses between two numbers stays scalar, and a strip's loops are rearranged for
 * the worse. An older GCC would take them to replace the command line. */
#if !defined(__clang__) && __GNUC__ >= 12
#pragma GCC optimize("no-trapping-math", "no-tree-loop-distribute-patterns", "no-loop-unroll-and-jam")
#endif

#include "backend/vector_math.h"
#include "cpu/share.h"

#define WITH_DTYPE(loop, dtype, ...)                           \
    switch (dtype) {                                           \
    case CS_FLOAT32: loop(CS_FLOAT32, __VA_ARGS__); break;     \
    case CS_FLOAT64: loop(CS_FLOAT64, __VA_ARGS__); break;     \
    case CS_COMPLEX64: loop(CS_COMPLEX64, __VA_ARGS__); break; \
    default: loop(CS_COMPLEX128, __VA_ARGS__); break;          \
    }

/* Magnitudes order as their bits do, with NaN last. */
static inline void raise_gauge(double *gauge, double value) {
    uint64_t wanted, *bits = (uint64_t *)gauge, seen = __atomic_load_n(bits, __ATOMIC_RELAXED);
    memcpy(&wanted, &value, sizeof wanted);
    wanted &= INT64_MAX;
    while (seen < wanted &&
           !__atomic_compare_exchange_n(bits, &seen, wanted, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
}

/* Vectors go in groups, so that memory is read in order and a line of the matrix once for each. Sums are on
 * strips of a group, which fill whole registers. */
enum { GROUP = 32, STRIP = 8 };

/* Calls `loop` for each group of an item's vectors. */
#define IN_GROUPS(loop, dtype, args, item, ...)                                                      \
    if ((args)->each == 1) {                                                                         \
        loop(dtype, args, (cs_vector){item, 1, 0}, 1, __VA_ARGS__);                                  \
    } else {                                                                                         \
        cs_vector vector = {item, (args)->each, 0};                                                  \
        for (; vector.column < vector.each; vector.column += GROUP)                                  \
            loop(dtype, args, vector, (int)cs_min(GROUP, vector.each - vector.column), __VA_ARGS__); \
    }

INLINE cs_vector beside(cs_vector vector, int columns) {
    vector.column += columns;
    return vector;
}

/* A group's rows are asked for so many before their turn. */
enum { AHEAD = 8 };

INLINE void fetch_row(cs_stack stack, cs_dtype dtype, cs_vector vector, int size, int64_t row, int64_t end) {
    if (size >= STRIP && stack.data && row < end)
        cs_fetch(cs_vector_at(stack, dtype, vector, row), size * cs_dtype_size(dtype));
}

/* Comes before a loop over the vectors of a strip, which the compiler is to put on whole registers. */
#ifdef __clang__
#define SIDE_BY_SIDE
#else
#define SIDE_BY_SIDE _Pragma("GCC ivdep") _Pragma("GCC unroll 1")
#endif

/* A group's readings lie by gauge, for whole registers. */
typedef struct {
    double value[CS_READINGS][GROUP];
} group_readings;

INLINE cs_readings readings_at(const group_readings *group, int v) {
    return (cs_readings){{group->value[0][v], group->value[1][v], group->value[2][v], group->value[3][v]}};
}

INLINE void keep_readings(group_readings *group, int v, cs_readings readings) {
#pragma GCC unroll 4
    for (int which = 0; which < CS_READINGS; which++)
        group->value[which][v] = readings.value[which];
}

/* Of backend/vector_ops.h. */
cs_status cs_cpu_residual(cs_queue *queue, const cs_residual_args *args, cs_error *err);
cs_status cs_cpu_stage(cs_queue *queue, const cs_stage_args *args, cs_error *err);
cs_status cs_cpu_project(cs_queue *queue, const cs_product_args *args, cs_error *err);
cs_status cs_cpu_combine(cs_queue *queue, const cs_product_args *args, cs_error *err);

#endif
