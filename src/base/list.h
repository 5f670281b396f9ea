/* An array that grows at its end. Start it as {0}, and free `at` with cs_free. */
#ifndef CS_BASE_LIST_H
#define CS_BASE_LIST_H

#include <stdbool.h>
#include <string.h>

#include "base/alloc.h"

#define CS_LIST(type)        \
    struct {                 \
        type *at;            \
        int64_t count, room; \
    }

/* `at` is the address of a pointer of any type. */
static inline bool cs_list_grow(void *at, int64_t *room, int64_t size, cs_error *err) {
    void *block;
    memcpy(&block, at, sizeof block);
    if (!(block = cs_realloc(block, 2 * *room + 256, size, err)))
        return false;
    memcpy(at, &block, sizeof block);
    *room = 2 * *room + 256;
    return true;
}

/* Evaluates to a status. */
#define CS_PUSH(list, value, err)                                                                 \
    ((list).count < (list).room || cs_list_grow(&(list).at, &(list).room, sizeof *(list).at, err) \
         ? ((list).at[(list).count++] = (value), CS_OK)                                           \
         : CS_NO_HOST_MEMORY)

#endif
