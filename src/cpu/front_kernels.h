/* The typed leaves of sparse QR on the CPU. Each does one task of the operation whose record it takes. */
#ifndef CS_CPU_FRONT_KERNELS_H
#define CS_CPU_FRONT_KERNELS_H

#include "backend/sparse_ops.h"

typedef struct {
    void (*hand_on)(const cs_assemble_args *args, int64_t item, const cs_front *child, int32_t band);
    void (*place)(const cs_assemble_args *args, int64_t item, int64_t first_entry, int64_t last_entry);
    void (*factor)(const cs_eliminate_args *args, int64_t item, const cs_tile *tile);
    void (*update)(const cs_eliminate_args *args, int64_t item, const cs_tile *tile, int32_t strip);
    void (*reflect)(const cs_reflect_args *args, int64_t vector, const cs_tile *tile);
    void (*substitute)(const cs_substitute_args *args, int64_t vector, const cs_front *front);
} cs_front_kernels;

extern const cs_front_kernels cs_front_float32, cs_front_float64, cs_front_complex64, cs_front_complex128;

#endif
