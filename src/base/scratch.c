/* A stack of working memory. AddressSanitizer is told where each array ends. */
#include "base/scratch.h"

#include <stddef.h>

#include "base/alloc.h"
#include "base/integer.h"

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define SANITIZED
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(SANITIZED)
#include <sanitizer/asan_interface.h>
#define FORBID(start, bytes) __asan_poison_memory_region((start), (size_t)(bytes))
#define ALLOW(start, bytes) __asan_unpoison_memory_region((start), (size_t)(bytes))
#else
#define FORBID(start, bytes) ((void)(start), (void)(bytes))
#define ALLOW(start, bytes) ((void)(start), (void)(bytes))
#endif

#define FIRST_BLOCK_BYTES (64 * CS_KIB)
/* Between two arrays: a cache line, so that threads which fill them share none. */
#define GAP_BYTES 64

void *cs_scratch_take(cs_scratch *scratch, int64_t count, int64_t size, cs_error *err) {
    const int64_t bytes = cs_size_mul(count, size);
    const int64_t room = cs_round_up(cs_size_add(bytes, GAP_BYTES), GAP_BYTES);
    cs_scratch_mark top = scratch->top;
    while (scratch->blocks[top.block] && scratch->sizes[top.block] - top.used < room)
        top = (cs_scratch_mark){top.block + 1, 0};
    if (!scratch->blocks[top.block]) {
        const int64_t block_bytes =
            cs_max(room, top.block ? 2 * scratch->sizes[top.block - 1] : FIRST_BLOCK_BYTES);
        if (CS_NEW(scratch->blocks[top.block], block_bytes, err) != CS_OK)
            return NULL;
        scratch->sizes[top.block] = block_bytes;
        FORBID(scratch->blocks[top.block], block_bytes);
    }
    char *array = scratch->blocks[top.block] + top.used;
    ALLOW(array, bytes);
    scratch->top = (cs_scratch_mark){top.block, top.used + room};
    return array;
}

void cs_scratch_rewind(cs_scratch *scratch, cs_scratch_mark mark) {
    for (int block = mark.block; block <= scratch->top.block && scratch->blocks[block]; block++) {
        const int64_t from = block == mark.block ? mark.used : 0;
        const int64_t to = block == scratch->top.block ? scratch->top.used : scratch->sizes[block];
        FORBID(scratch->blocks[block] + from, to - from);
    }
    scratch->top = mark;
}

void cs_scratch_free(cs_scratch *scratch) {
    for (int block = 0; block < CS_SCRATCH_BLOCKS; block++)
        cs_free(scratch->blocks[block]);
    *scratch = (cs_scratch){0};
}
