/* Arithmetic on 64-bit sizes. */
#ifndef CS_BASE_INTEGER_H
#define CS_BASE_INTEGER_H

#include <stdint.h>

#ifdef __CUDACC__
#define CS_INLINE static inline __host__ __device__
#else
#define CS_INLINE static inline __attribute__((always_inline))
#endif

#define CS_KIB ((int64_t)1 << 10)
#define CS_MIB ((int64_t)1 << 20)

CS_INLINE int64_t cs_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

CS_INLINE int64_t cs_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

CS_INLINE int64_t cs_clamp(int64_t value, int64_t low, int64_t high) {
    return cs_max(low, cs_min(value, high));
}

CS_INLINE int64_t cs_ceil_div(int64_t a, int64_t b) {
    return a / b + (a % b != 0);
}

/* Sums and products of sizes saturate at INT64_MAX, which every allocator refuses. */
static inline int64_t cs_size_add(int64_t a, int64_t b) {
    int64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? INT64_MAX : sum;
}

static inline int64_t cs_size_mul(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

static inline int64_t cs_round_up(int64_t size, int64_t multiple) {
    return cs_size_mul(cs_ceil_div(size, multiple), multiple);
}

#endif
