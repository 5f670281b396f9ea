/* A stack of working memory for one thread. It keeps what it has taken from the system until it is freed, so
 * that the thousands of steps of a dissection cost neither allocations nor fresh pages. */
#ifndef CS_BASE_SCRATCH_H
#define CS_BASE_SCRATCH_H

#include <stdint.h>

#include "base/status.h"

/* Each block is at least twice as large as the one before. */
enum { CS_SCRATCH_BLOCKS = 48 };

typedef struct {
    int block;
    int64_t used;
} cs_scratch_mark;

/* Starts zeroed. */
typedef struct {
    char *blocks[CS_SCRATCH_BLOCKS];
    int64_t sizes[CS_SCRATCH_BLOCKS];
    cs_scratch_mark top;
} cs_scratch;

/* Returns NULL and fills `err` on failure. */
void *cs_scratch_take(cs_scratch *scratch, int64_t count, int64_t size, cs_error *err);

/* Points `pointer` at `count` of its elements and evaluates to a status. */
#define CS_TAKE(pointer, count, scratch, err)                                             \
    (((pointer) = cs_scratch_take((scratch), (count), (int64_t)sizeof *(pointer), (err))) \
         ? CS_OK                                                                          \
         : CS_NO_HOST_MEMORY)

/* Gives back all that was taken since `mark` was the top. */
void cs_scratch_rewind(cs_scratch *scratch, cs_scratch_mark mark);

void cs_scratch_free(cs_scratch *scratch);

#endif
