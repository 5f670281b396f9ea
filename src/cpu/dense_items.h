/* The dense operations on the CPU for one item of a stack, and the loops that run them for all. */
#ifndef CS_CPU_DENSE_ITEMS_H
#define CS_CPU_DENSE_ITEMS_H

#include "cpu/cpu.h"

/* OpenBLAS starts threads of its own from 10,000 elements. Below that, ours share out the items. */
enum { CS_SERIAL_BLAS_ELEMENTS = 10000 };

/* So many items of this size are about 100 µs of work. */
static inline int64_t cs_items_a_task(int64_t elements) {
    enum { TASK_ELEMENTS = 1 << 16, ITEM_OVERHEAD = 64 };
    return cs_max(TASK_ELEMENTS / (elements + ITEM_OVERHEAD), 1);
}

cs_status cs_require_lapack(cs_error *err);

typedef void (*cs_item_op)(const void *args, int64_t item);

/* An item has so many `elements` to work through. */
cs_status cs_each_item(cs_queue *queue, cs_item_op op, const void *args, int64_t count, int64_t elements,
                       cs_error *err);
/* The same for an operation that calls LAPACK, on each item of `a`. */
cs_status cs_each_lapack_item(cs_queue *queue, cs_item_op op, const void *args, const cs_view *a,
                              int64_t elements, cs_error *err);

#endif
