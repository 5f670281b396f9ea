/* Nested dissection of the columns of a pattern, or the vertices of a graph. */
#ifndef CS_ORDERING_DISSECTION_H
#define CS_ORDERING_DISSECTION_H

#include "ordering/structure.h"

/* Fills `order` with the columns in an order that keeps the Cholesky factor sparse. It is the same for
 * any number of threads. Where dense rows hold most of the columns there are no separators, and it is that of
 * minimum degree. Runs a loop on `workers`, so a task may not call it. */
cs_status cs_nested_dissection(cs_structure structure, int32_t *order, cs_workers *workers, cs_error *err);

#endif
