/* Passes over the caller's arrays that a new set of values needs, on all threads. */
#ifndef CS_PATTERN_VALUES_H
#define CS_PATTERN_VALUES_H

#include "pattern/canonical.h"

/* Copies `count` elements of `size` bytes: to[k] = from[source[k]], or from[k] where `source` is NULL. A
 * source that is not below `available` is CS_BAD_VALUE. */
cs_status cs_gather(void *to, int64_t count, const void *from, int64_t available, int64_t size,
                    const int64_t *source, cs_workers *workers, cs_error *err);

cs_status cs_equal_indices(cs_index_array first, cs_index_array second, cs_workers *workers, bool *equal,
                           cs_error *err);
cs_status cs_all_finite(const void *values, cs_dtype dtype, int64_t count, cs_workers *workers, bool *finite,
                        cs_error *err);

#endif
