/* What every sparse factorization is to the code that scales, estimates and judges: a stack of matrices M
 * with one pattern, and a way to apply their inverses.
 *
 * M has no more columns than rows. Its rows and columns are scaled by powers of two, and "M" means the result
 * wherever nothing else is said. Nothing here changes once made, so threads may share it. */
#ifndef CS_SPARSE_FACTORS_H
#define CS_SPARSE_FACTORS_H

#include "device/tables.h"
#include "frontal/pass.h"
#include "pattern/two_way.h"

typedef struct cs_factors cs_factors;

/* Solves [I M; Mᴴ 0][y; x] = [f; g] in place, in the factors' dtype. A half that is not given is zero, and
 * one that is not wanted ends as garbage. A square M is only ever given one half and asked for the other,
 * and y is wanted only where g is given. */
typedef struct {
    cs_stack half[2];
    bool given[2], wanted[2];
    char *workspace;
    bool first; /* it starts a solution, and does not correct one */
} cs_application;

typedef struct {
    /* Takes from the arena what the two below need for so many vectors. */
    void (*reserve)(const cs_factors *factors, int64_t vectors, cs_arena *arena);
    cs_status (*apply)(const cs_factors *factors, cs_pass *pass, const cs_application *what);
    /* Multiplies `z`, in place, by a square matrix with the singular values of M's inverse, or by its
     * adjoint. Without it, the estimate uses `apply`. */
    cs_status (*stretch)(const cs_factors *factors, cs_pass *pass, cs_stack z, bool adjoint, char *workspace);
    /* Optional: frees what the method holds beyond the record below. */
    void (*release)(cs_factors *factors);
    bool one_at_a_time;   /* a vector costs as much alone as in a group */
    bool may_be_unstable; /* then any `stretch` applies the inverse itself, and the estimate tests it */
} cs_method;

/* What the host knows of one item. */
typedef struct {
    double smallest; /* an estimate from above of the least singular value of the live columns */
    /* For a method that is not backward stable, and otherwise 0: an estimate from above of the share of an
     * error that one correction leaves. Near 1 or beyond, M is singular or badly factored. */
    double contraction;
    double asymmetry;      /* as in cs_square_outcome, and 0 for other methods */
    int least[2], most[2]; /* by half: of the exponents */
    int weights;           /* the binary orders of magnitude between the rows that are left unscaled */
} cs_item;

/* A method's own record starts with this. */
struct cs_factors {
    const cs_method *method;
    const void *plan; /* the method's own, borrowed */
    cs_dtype dtype;
    int64_t items;
    cs_buffer *buffer;   /* holds the stacks, and what the method adds */
    cs_buffer *tables;   /* optional: the plan's, which other factors may share */
    int64_t other_bytes; /* that the method holds elsewhere on the device */
    cs_lines lines[2];
    cs_stack values;       /* wide */
    cs_stack exponents[2]; /* int32; none for rows that are not scaled */
    cs_stack live;         /* optional doubles by column: 0 for those that the method leaves out */
    cs_item *known;
    bool semi_normal; /* it applies the inverse through MᴴM, and so errs by the square of the condition */
    bool hermitian;   /* the inverse that it applies is */
};

static inline bool cs_factors_are_square(const cs_factors *factors) {
    return factors->lines[CS_BY_ROW].count == factors->lines[CS_BY_COLUMN].count;
}

/* The caller's part in making factors. */
typedef struct {
    cs_view values;       /* one column for each item */
    cs_view damp;         /* likewise, or none: the values of the damping rows */
    cs_view exponents[2]; /* both or neither */
    bool scales_rows;     /* whether rows are scaled, before the columns; true with `exponents` */
    double critical;      /* singular values near this are estimated with more care */
} cs_values;

typedef enum {
    CS_SCALE_ONCE,      /* as cs_values says. Values that come with exponents are scaled already */
    CS_SCALE_FURTHER,   /* the rows and then the columns. Here and below, any exponents are only a start */
    CS_SCALE_SYMMETRIC, /* rows and columns alike, for a symmetric pattern */
    CS_SCALE_DIAGONAL,  /* alike, so that the diagonal is about 1 */
} cs_scaling;

/* tables.c. Refuses a factorization that needs more bytes than are free. `tables` are on the device already.
 */
cs_status cs_check_room(cs_context *context, const char *name, int64_t needed, bool oversized,
                        const cs_buffer *tables, cs_error *err);
/* All but the memory. Until the plan is on the device, the lines have only their counts. */
cs_factors cs_factors_describe(const cs_method *method, const void *plan, const cs_pattern *matrix,
                               cs_dtype dtype, int64_t items);
/* Sends the tables of the factors' plan, and notes their addresses in the method's record. */
typedef void (*cs_send_plan)(cs_sender *sender, cs_factors *factors);
void cs_factors_send_lines(cs_factors *factors, const cs_two_way *pattern, cs_sender *sender);
int64_t cs_factors_table_bytes(cs_factors *factors, cs_send_plan send);
/* Shares `tables`, or with NULL uploads new ones. */
cs_status cs_factors_find_tables(cs_factors *factors, cs_pass *pass, cs_send_plan send, cs_buffer *tables);

/* factors.c. Takes the stacks of `factors` from the arena. */
void cs_factors_lay_out(cs_factors *factors, bool scales_rows, cs_arena *arena);
/* Takes room for a copy of the values in the factors' own dtype, unless the wide one is that. */
cs_stack cs_factors_working_values(const cs_factors *factors, cs_arena *arena);
/* Uploads and scales the values, into `working` as well. */
cs_status cs_factors_load(cs_factors *factors, cs_pass *pass, const cs_values *given, cs_scaling scaling,
                          cs_stack working);
/* For `apply`: takes M times the other half from the one by row, or Mᴴ times it from the one by column. */
cs_status cs_factors_subtract_product(const cs_factors *factors, cs_pass *pass, const cs_application *what,
                                      cs_half half);
/* Accepts NULL, and factors that were left half made. */
void cs_factors_destroy(cs_factors *factors);

/* estimate.c. Once the method can stretch: fills `known`, in `memory` of the size that the second gives. */
cs_status cs_factors_estimate(cs_factors *factors, cs_pass *pass, double critical, char *memory);
int64_t cs_factors_estimate_bytes(const cs_factors *factors);

#endif
