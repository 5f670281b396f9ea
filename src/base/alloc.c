/* Host memory, with the counters that the fault tests use. */
#include "base/alloc.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/integer.h"

/* From this size, huge pages save most of the page faults of first use. NumPy uses the same bound. */
#define HUGE_PAGE_BYTES (4 * CS_MIB)

static atomic_int_fast64_t live_blocks;
static atomic_int_fast64_t countdown;

static bool must_fail(void) {
    int_fast64_t left = atomic_load_explicit(&countdown, memory_order_relaxed);
    while (left > 0 && !atomic_compare_exchange_weak(&countdown, &left, left - 1)) {
    }
    return left == 1;
}

static void advise_huge_pages(char *block, int64_t bytes) {
    const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    const size_t skip = (page - (uintptr_t)block % page) % page;
    madvise(block + skip, (size_t)bytes - skip, MADV_HUGEPAGE);
}

static void *obtain(void *old, int64_t count, int64_t size, bool zeroed, cs_error *err) {
    const int64_t bytes = count < 0 ? INT64_MAX : cs_max(cs_size_mul(count, size), 1);
    const bool fresh = old == NULL;
    void *block = NULL;
    if (bytes < INT64_MAX && !must_fail())
        block = zeroed ? calloc(1, (size_t)bytes) : realloc(old, (size_t)bytes);
    if (!block) {
        cs_describe(err, CS_NO_HOST_MEMORY, "out of host memory: %" PRId64 " bytes needed", bytes);
        return NULL;
    }
    if (bytes >= HUGE_PAGE_BYTES)
        advise_huge_pages(block, bytes);
    if (fresh)
        atomic_fetch_add_explicit(&live_blocks, 1, memory_order_relaxed);
    return block;
}

void *cs_alloc(int64_t count, int64_t size, cs_error *err) {
    return obtain(NULL, count, size, false, err);
}

void *cs_alloc_zeroed(int64_t count, int64_t size, cs_error *err) {
    return obtain(NULL, count, size, true, err);
}

void *cs_realloc(void *block, int64_t count, int64_t size, cs_error *err) {
    return obtain(block, count, size, false, err);
}

void cs_free(void *block) {
    if (block)
        atomic_fetch_sub_explicit(&live_blocks, 1, memory_order_relaxed);
    free(block);
}

int64_t cs_alloc_live(void) {
    return atomic_load(&live_blocks);
}

int64_t cs_alloc_fail_nth(int64_t nth) {
    return atomic_exchange(&countdown, nth);
}
