/* Sharing the tasks of a sparse operation out among the CPU's workers. */
#ifndef CS_CPU_SHARE_H
#define CS_CPU_SHARE_H

#include <limits.h> /* which defines __GLIBC__ */

#include "cpu/cpu.h"

/* A second copy for wide vectors, chosen when the library loads, which is too early for a sanitizer. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && __GNUC__ >= 12 && \
    !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
#define VECTORIZED __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define VECTORIZED
#endif
#define INLINE static inline __attribute__((always_inline))

/* Does tasks `first` to `last` - 1 for one item or vector. */
typedef void (*cs_task_run)(const void *args, int64_t owner, int64_t first, int64_t last);

/* `cost` is that of one owner's tasks together, in elements streamed from memory. */
cs_status cs_share_out(cs_queue *queue, cs_task_run run, const void *args, int64_t owners, int64_t tasks,
                       int64_t cost, cs_error *err);

#endif
