/* Writing to host memory in pieces, between which the call can be cancelled.
 *
 * The first write to a page makes the system clear all of it, and a huge page has 2 MiB. So the time follows
 * the addresses that a view spans, not its elements: a few columns of a new row-major result touch it all. */
#ifndef CS_BASE_FILLING_H
#define CS_BASE_FILLING_H

#include "base/view.h"
#include "base/workers.h"

/* As cs_view_copy. */
cs_status cs_fill_from(cs_workers *workers, cs_view to, cs_view from, cs_error *err);

cs_status cs_fill_zeros(cs_workers *workers, char *to, int64_t bytes, cs_error *err);

#endif
