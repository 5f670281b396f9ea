/* Private to this folder: how a job is cut up, and the steps that its files share.
 *
 * A batch is some items of the stack, and a slab is some rows of a batch. */
#ifndef CS_DENSE_QR_SLABS_H
#define CS_DENSE_QR_SLABS_H

#include "backend/householder_ops.h"
#include "base/arena.h"
#include "dense/qr/least_squares.h"
#include "device/staging.h"

typedef struct {
    int64_t items, rows; /* of a full batch and of a full slab */
    int depth;           /* the slabs that are in flight */
    bool roomy;          /* a whole batch of M would fit beside them */
} cs_cut;

/* slabs.c. A slab has `columns`, and each item needs `beside` more elements throughout. */
cs_cut cs_cut_job(const cs_context *context, const cs_view *m, int64_t columns, int64_t beside);
/* A stack in the arena, whose long columns are aligned. */
cs_view cs_take_stack(cs_arena *arena, cs_dtype dtype, int64_t count, int64_t rows, int64_t cols);
/* Calls `lay_out` with an arena that only measures, and then with one of scratch memory. */
cs_status cs_furnish(cs_context *context, void (*lay_out)(void *arg, cs_arena *arena), void *arg,
                     cs_error *err);
/* For a stack that cs_take_stack made. */
cs_status cs_clear_stack(cs_context *context, cs_queue *queue, cs_view stack, cs_error *err);

static inline cs_view cs_block_of(cs_view view, int64_t top, int64_t rows, int64_t left, int64_t cols) {
    return cs_view_cols(cs_view_rows(view, top, rows), left, cols);
}

/* The batch's share of an optional view. */
static inline cs_view cs_share_of(cs_view view, int64_t first, int64_t count) {
    return view.data ? cs_view_items(view, first, count) : view;
}

/* reduce.c */

/* Room for one slab, and for applying its reflectors. */
typedef struct {
    cs_view rows, tau, products;
} cs_slab;

cs_slab cs_take_slab(cs_arena *arena, const cs_view *m, cs_cut cut, int64_t columns);

typedef struct {
    cs_context *context;
    cs_view m, b; /* the caller's, for one batch. `b` is optional */
    /* The rest is on the device. These two start as zeros, in the first queue. */
    cs_view reduced, residuals; /* R beside the first rows of Qᴴb, and the norms of the other rows */
    cs_view copy;               /* optional: gets M */
    const cs_slab *slabs;
    int depth;
} cs_reduction;

/* Acts as an operation on the first queue, and uses the next `depth` - 1 too. */
cs_status cs_reduce(const cs_reduction *job, cs_error *err);

/* passes.c */

/* Overwrites x with R⁻¹x or R⁻ᴴx. */
cs_status cs_solve_triangle(cs_context *context, cs_queue *queue, cs_view triangle, cs_view x, bool adjoint,
                            cs_error *err);
/* A pass whose `x` and `defect` are on the device. `defect` holds c, and `shed` is as in cs_multiply_args.
 * `slab` has the columns of M and of b. */
cs_status cs_run_pass(cs_context *context, cs_queue *queue, const cs_pass_job *job, cs_view slab,
                      cs_view shed, cs_error *err);

#endif
