/* Selected entries of the inverse, from triangular factors on a device. */
#ifndef CS_SPARSE_INVERSE_H
#define CS_SPARSE_INVERSE_H

#include "frontal/inversion.h"
#include "sparse/triangular.h"

/* Which entries, and how. It serves all factors of one plan on one device, and threads may share it. */
typedef struct {
    const void *origin; /* that plan, borrowed */
    cs_inversion plan;
    int64_t wanted;
    cs_buffer *buffer; /* holds the two below */
    cs_inverse_tables tables;
    cs_wave wave;
} cs_selection;

typedef struct {
    cs_triangular source;
    cs_selection *selection;
    cs_wanted wanted; /* for the first below */
    /* For the second: gets the entries of the unscaled matrix's inverse, anywhere, in one column for each
     * item. Those that are not reached are 0. `seed` is as in cs_inverse_args. */
    cs_view out;
    double seed;
} cs_inverse_request;

/* Each is a cs_work. Destroy the selection also where the first fails to make it. */
cs_status cs_selection_create(cs_context *context, void *request, cs_error *err);
cs_status cs_invert(cs_context *context, void *request, cs_error *err);
/* Accepts NULL. */
void cs_selection_destroy(cs_selection *selection);

#endif
