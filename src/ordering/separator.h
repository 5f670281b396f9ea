/* Multilevel search for a vertex separator. */
#ifndef CS_ORDERING_SEPARATOR_H
#define CS_ORDERING_SEPARATOR_H

#include "ordering/refine.h"

enum { CS_MOST_ATTEMPTS = 8 };

/* Fills `cut`, which has its arrays. The coarse levels are searched `attempts` times, side by side, and the
 * best goes on. A graph that is nearly a clique may get a cut with an empty side. */
cs_status cs_find_separator(const cs_graph *graph, int attempts, cs_cut *cut, cs_hand *hand, cs_error *err);

#endif
