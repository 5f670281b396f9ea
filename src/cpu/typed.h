/* The typed leaves of the sparse operations on the CPU. Each does one job, for one item. */
#ifndef CS_CPU_TYPED_H
#define CS_CPU_TYPED_H

#include "backend/qr_ops.h"
#include "backend/square_ops.h"
#include "cpu/share.h"
#include "cpu/tasks.h"

typedef struct {
    cs_job_run sweep_one, sweep_many; /* by the number of vectors */
    void (*factor)(const cs_factor_args *args, int64_t item, const cs_qr_job *job);
    void (*reflect)(const cs_reflect_args *args, int64_t item, const cs_tile *tile);
    void (*make_tile)(const cs_square_args *args, int64_t item, const cs_square_job *job);
    cs_range_run divide;
    cs_job_run invert_tile;
} cs_leaves;

extern const cs_leaves cs_typed_float32, cs_typed_float64, cs_typed_complex64, cs_typed_complex128;

static inline const cs_leaves *cs_leaves_of(cs_dtype dtype) {
    const cs_leaves *const all[] = {&cs_typed_float32, &cs_typed_float64, &cs_typed_complex64,
                                    &cs_typed_complex128};
    return all[dtype];
}

#endif
