/* Host memory. Everything in _core allocates here, so that tests can count blocks and fail any one. */
#ifndef CS_BASE_ALLOC_H
#define CS_BASE_ALLOC_H

#include <stdint.h>

#include "base/status.h"

/* Each returns NULL and fills `err` with CS_NO_HOST_MEMORY on failure. A count of 0 succeeds. */
void *cs_alloc(int64_t count, int64_t size, cs_error *err);
void *cs_alloc_zeroed(int64_t count, int64_t size, cs_error *err);
/* On failure `block`, which may be NULL, stays as it was. */
void *cs_realloc(void *block, int64_t count, int64_t size, cs_error *err);
/* Accepts NULL. */
void cs_free(void *block);

/* Point `pointer` at `count` of its elements and evaluate to a status: CS_TRY(CS_NEW(parent, n, err)). */
#define CS_NEW(pointer, count, err) \
    (((pointer) = cs_alloc((count), (int64_t)sizeof *(pointer), (err))) ? CS_OK : CS_NO_HOST_MEMORY)
#define CS_NEW_ZEROED(pointer, count, err) \
    (((pointer) = cs_alloc_zeroed((count), (int64_t)sizeof *(pointer), (err))) ? CS_OK : CS_NO_HOST_MEMORY)

/* For tests: the blocks now allocated in the process. */
int64_t cs_alloc_live(void);
/* For tests: fails the nth allocation from now, once; 0 disarms. Returns what was left of the last count. */
int64_t cs_alloc_fail_nth(int64_t nth);

#endif
