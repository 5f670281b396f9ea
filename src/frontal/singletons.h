/* Column singletons. The only row of such a column is a row of R as it stands, and causes no fill however
 * long it is. Setting it aside can make singletons of further columns. */
#ifndef CS_FRONTAL_SINGLETONS_H
#define CS_FRONTAL_SINGLETONS_H

#include "frontal/elimination.h"
#include "pattern/peeling.h"
#include "pattern/two_way.h"

/* cs_elimination_create, for an order that is not binding. If the singletons take away a row of at least
 * `long_row` entries, which is positive, they are the first steps: roots whose counts are the lengths of
 * their rows. */
cs_status cs_eliminate_singletons_first(const cs_two_way *pattern, cs_order_method method,
                                        const int32_t *given, int32_t long_row, cs_workers *workers,
                                        cs_singletons *singletons, cs_elimination *out, cs_error *err);

#endif
