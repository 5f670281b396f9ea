/* Hands out the parts of one block. With no block it only adds up their sizes, so one function can first
 * measure a layout and then make it. */
#ifndef CS_BASE_ARENA_H
#define CS_BASE_ARENA_H

#include <stddef.h>

#include "base/integer.h"

typedef struct {
    char *base;
    int64_t used;
} cs_arena;

static inline void *cs_arena_take(cs_arena *arena, int64_t bytes) {
    enum { ALIGNMENT = 256 };
    char *part = arena->base ? arena->base + arena->used : NULL;
    arena->used = cs_size_add(arena->used, cs_round_up(bytes, ALIGNMENT));
    return part;
}

#endif
