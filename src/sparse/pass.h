/* What the factorization and the solves share: carving up memory, and passes over a set of vectors. */
#ifndef CS_SPARSE_PASS_H
#define CS_SPARSE_PASS_H

#include <stddef.h>

#include "sparse/qr.h"

/* Hands out parts of a block. With no block it only adds up their sizes. */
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

static inline cs_stack cs_arena_stack(cs_arena *arena, cs_dtype dtype, int64_t count, int64_t length) {
    return (cs_stack){cs_arena_take(arena, cs_size_mul(cs_size_mul(count, length), cs_dtype_size(dtype))),
                      length};
}

/* `each` vectors for every item of a factorization, with the room that solving with R takes. */
typedef struct {
    cs_context *context;
    cs_queue *queue;
    const cs_qr *qr;
    int64_t each;
    cs_stack z;     /* by position */
    cs_stack local; /* by front column */
    double unchecked;
    cs_error *err;
} cs_pass;

/* Takes `z` and `local` from the arena. */
void cs_pass_lay_out(cs_pass *pass, cs_arena *arena);

/* Notes that work on so many elements was queued. Now and then it waits, so that Ctrl-C is never far behind.
 */
cs_status cs_pass_pace(cs_pass *pass, double elements);

/* These fill in the dtype and the counts, and the values of the matrix. */
cs_status cs_pass_move(cs_pass *pass, cs_move_args args);
cs_status cs_pass_lines(cs_pass *pass, cs_line_args args);
cs_status cs_pass_norms(cs_pass *pass, cs_stack vectors, int64_t length, cs_norm *out);
cs_status cs_pass_zero(cs_pass *pass, cs_stack vectors);

/* In place: z = R⁻¹z, or R⁻ᴴz. */
cs_status cs_pass_substitute(cs_pass *pass, bool adjoint);
/* In place: z = R⁻ᴴz, then zero for the dead columns, which solves with the live part of R alone. */
cs_status cs_pass_substitute_live(cs_pass *pass);
/* In place: y = Q y, or Qᴴy. */
cs_status cs_pass_reflect(cs_pass *pass, cs_stack y, bool adjoint);

/* The scratch memory of a solve with one vector for each item. */
int64_t cs_qr_solve_bytes(const cs_qr *qr);

#endif
