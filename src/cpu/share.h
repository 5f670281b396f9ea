/* Sharing the lines or elements of a sparse operation out among the CPU's workers. */
#ifndef CS_CPU_SHARE_H
#define CS_CPU_SHARE_H

#include <limits.h> /* which defines __GLIBC__ */

#include "cpu/cpu.h"

/* A second copy for wide vectors, chosen when the library loads, which is too early for a sanitizer. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && __GNUC__ >= 12 && \
    !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
#define VECTORIZED __attribute__((target_clones("arch=x86-64-v3", "default")))
/* The same, for sums of products that may round once instead of twice. */
#define FUSED VECTORIZED __attribute__((optimize("fp-contract=fast")))
#else
#define VECTORIZED
#define FUSED
#endif
#define INLINE static inline __attribute__((always_inline))

/* Asks for memory that will soon be needed. */
INLINE void cs_fetch(const void *start, int64_t bytes) {
    enum { LINE = 64 };
    for (int64_t at = 0; at < bytes; at += LINE)
        __builtin_prefetch((const char *)start + at);
}

/* Costs count elements streamed from memory. A piece is about 50 µs, and a thread is worth waking for two. */
enum { CS_PIECE_COST = 1 << 15 };

static inline int cs_threads_for(int64_t cost) {
    return (int)cs_clamp(cost / CS_PIECE_COST / 2, 1, CS_MAX_THREADS);
}

/* How many of `count` things make a piece. */
static inline int64_t cs_grain_for(int64_t count, int64_t cost) {
    return cs_max(CS_PIECE_COST * count / (cost + 1), 1);
}

/* Does numbers `first` to `last` - 1 for one item. */
typedef void (*cs_range_run)(const void *args, int64_t item, int64_t first, int64_t last);

/* `cost` is that of one item's `count` numbers together. */
cs_status cs_share_out(cs_queue *queue, cs_range_run run, const void *args, int64_t items, int64_t count,
                       int64_t cost, cs_error *err);

#endif
