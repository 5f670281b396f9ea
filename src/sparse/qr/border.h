/* QR with a few dense rows D, which are set aside and brought back by an update of low rank (Heath, SISSC
 * 3(2), 1982; Scott and Tůma, TOMS 48(1), 2022).
 *
 * R is that of the other rows. A column that is dead among them has a unit row there, so R is regular. In the
 * unknowns z = R x, and once Qᴴ has been applied, the matrix is
 *
 *          live  dead
 *        [  I     0  ]
 *        [    Wᴴ     ]      with the panel W = R⁻ᴴDᴴ.
 *
 * The dead columns that Wᴴ makes independent are revived, and the others stay zero. A solve projects z on the
 * panel, multiplies that, z's revived elements and the dense rows' right-hand sides by one small matrix, the
 * mixer, and adds a combination of the panel to z. `cusolvepy/sparse/_mixer.py` derives the mixer.
 *
 * R can be ill-conditioned with no dead column. A column may then be lifted: its damping row gets a weight,
 * and that row joins the panel, where the mixer takes it out again.
 *
 * The steps are cs_qr_factor, then any of cs_border_turn and cs_border_read_rows, and last cs_border_finish.
 * Only then may the factors be solved with, or shared. */
#ifndef CS_SPARSE_QR_BORDER_H
#define CS_SPARSE_QR_BORDER_H

#include "sparse/qr/qr.h"

static inline int64_t cs_border_count(const cs_qr *qr) {
    return ((const cs_plan *)qr->base.plan)->border->count;
}

/* The columns of the panel: the dense rows, and then the lifts. */
static inline int64_t cs_border_width(const cs_qr *qr) {
    return cs_border_count(qr) + qr->border.lifts;
}

/* The mixer's side: the panel's columns, the revived columns, and the dense rows. */
static inline int64_t cs_border_side(const cs_qr *qr) {
    return cs_border_width(qr) + qr->border.revivals + cs_border_count(qr);
}

/* The product with the live rows of the panel, for the vectors of a pass. */
static inline cs_product_args cs_border_product(const cs_qr *qr, const cs_pass *pass, cs_stack vectors,
                                                cs_stack small) {
    return (cs_product_args){pass->dtype,         pass->items,
                             pass->each,          qr->border.panel.stride,
                             cs_border_width(qr), .panel = qr->border.panel,
                             .vectors = vectors,  .small = small,
                             .scale = qr->live};
}

/* The parts of cs_qr_factor. `scaled` has the values of the whole matrix, and `rest` those of the plan's. */
void cs_border_lay_out(cs_qr *qr, cs_arena *arena);
int64_t cs_border_sweep_bytes(const cs_qr *qr);
cs_status cs_border_gather_rest(const cs_qr_request *job, cs_pass *pass, cs_stack scaled, cs_stack rest,
                                char *memory);
cs_status cs_border_sweep(const cs_qr *qr, cs_pass *pass, cs_stack scaled, cs_stack rest, char *memory);
cs_status cs_border_has_dead(const cs_qr *qr, cs_pass *pass, char *memory, bool *out);

/* Each of the others is a cs_work for this record. Its views are on the host, with one matrix for each item.
 */
typedef struct {
    cs_qr *qr;
    cs_view positions; /* one int32 vector */
    cs_view small, live, out;
    double critical;
} cs_border_request;

/* Multiplies the panel by `small`, if that is given. `out` gets the Gram matrix of its live rows. */
cs_status cs_border_turn(cs_context *context, void *request, cs_error *err);
/* `out` gets the panel's rows at the `positions`. */
cs_status cs_border_read_rows(cs_context *context, void *request, cs_error *err);
/* Takes the revived `positions`, the mixer `small` and, unless none is revived, doubles by column that are 1
 * for the `live` ones. Estimates as cs_values says, and `out` gets each item's contraction. */
cs_status cs_border_finish(cs_context *context, void *request, cs_error *err);
/* For finished factors: `out` gets R⁻¹ [U, -E] `small`, by column, where U is the panel's live rows and E has
 * the revived unit vectors. */
cs_status cs_border_spread(cs_context *context, void *request, cs_error *err);

#endif
