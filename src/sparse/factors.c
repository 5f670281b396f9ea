/* The matrix on the device, scaled so that rows and columns have about unit norm. One pass serves
 * nearly every matrix; equilibration.h is for the rest. */
#include "sparse/factors.h"
#include "base/alloc.h"
#include "device/staging.h"

void cs_factors_lay_out(cs_factors *factors, bool scales_rows, cs_arena *arena) {
    const int64_t items = factors->items;
    factors->values =
        cs_arena_stack(arena, cs_dtype_widened(factors->dtype), items, factors->lines[0].entries);
    for (int half = scales_rows ? CS_BY_ROW : CS_BY_COLUMN; half <= CS_BY_COLUMN; half++)
        factors->exponents[half] = cs_arena_stack(arena, CS_INT32, items, factors->lines[half].count);
}

cs_stack cs_factors_working_values(const cs_factors *factors, cs_arena *arena) {
    return cs_dtype_is_single(factors->dtype)
               ? cs_arena_stack(arena, factors->dtype, factors->items, factors->values.stride)
               : factors->values;
}

static cs_status upload(cs_pass *pass, cs_stack stack, int64_t first, cs_view given) {
    const cs_view all = cs_view_packed(stack.data, given.dtype, pass->items, stack.stride, 1);
    return cs_upload(pass->context, pass->queue, cs_view_rows(all, first, given.rows), given, pass->err);
}

static cs_status scale(cs_pass *pass, const cs_scale_args *args) {
    CS_CHECK(pass->context->backend->vectors->scale(pass->queue, args, pass->err));
    return cs_pass_pace_entries(pass, args->lines.entries);
}

/* Each round halves the spread of the rows' logarithms (Ruiz, report RAL-TR-2001-034). The two arrays of
 * exponents take turns, and the last round fills both. */
static cs_status scale_symmetrically(const cs_factors *factors, cs_pass *pass, cs_scale_args args,
                                     bool started) {
    enum { ROUNDS = 5 };
    const int rounds = args.task == CS_FIND_DIAGONAL ? 1 : ROUNDS;
    for (int round = 0; round < rounds; round++) {
        args.along = factors->exponents[round % 2];
        args.across = round > 0 || started ? factors->exponents[1 - round % 2] : (cs_stack){0};
        CS_CHECK(scale(pass, &args));
    }
    const cs_view to =
        cs_view_vector(factors->exponents[rounds % 2].data, CS_INT32, pass->items * args.along.stride);
    const cs_view from = cs_view_vector(args.along.data, CS_INT32, to.rows);
    return pass->context->backend->copy(pass->queue, &to, &from, pass->err);
}

cs_status cs_factors_load(cs_factors *factors, cs_pass *pass, const cs_values *given, cs_scaling scaling,
                          cs_stack working) {
    const cs_stack *exponents = factors->exponents;
    const bool started = given->exponents[CS_BY_ROW].count > 0;
    CS_CHECK(upload(pass, working, 0, given->values));
    if (given->damp.count > 0)
        CS_CHECK(upload(pass, working, given->values.rows, given->damp));
    for (int half = scaling != CS_SCALE_ONCE; started && half < 2; half++)
        CS_CHECK(upload(pass, exponents[half], 0, given->exponents[half]));
    cs_scale_args rows = {factors->dtype,    factors->items,
                          CS_FIND_EXPONENTS, factors->lines[CS_BY_ROW],
                          .values = working, .wide = factors->values};
    cs_scale_args columns = rows;
    if (scaling == CS_SCALE_SYMMETRIC || scaling == CS_SCALE_DIAGONAL) {
        rows.task = scaling == CS_SCALE_DIAGONAL ? CS_FIND_DIAGONAL : CS_BALANCE;
        CS_CHECK(scale_symmetrically(factors, pass, rows, started && scaling == CS_SCALE_SYMMETRIC));
    } else if (scaling == CS_SCALE_FURTHER || !started) {
        rows.along = columns.across = exponents[CS_BY_ROW];
        rows.across = started ? exponents[CS_BY_COLUMN] : (cs_stack){0};
        if (rows.along.data)
            CS_CHECK(scale(pass, &rows));
        columns.lines = factors->lines[CS_BY_COLUMN];
        columns.along = exponents[CS_BY_COLUMN];
        CS_CHECK(scale(pass, &columns));
    }
    if (scaling != CS_SCALE_ONCE || !started) {
        rows.along = exponents[CS_BY_ROW];
        rows.across = exponents[CS_BY_COLUMN];
    }
    rows.task = CS_APPLY_EXPONENTS;
    return scale(pass, &rows);
}

cs_status cs_factors_subtract_product(const cs_factors *factors, cs_pass *pass, const cs_application *what,
                                      cs_half half) {
    const cs_residual_args args = {.dtype = pass->dtype,
                                   .items = pass->items,
                                   .each = pass->each,
                                   .half = half,
                                   .narrow = true,
                                   .lines = factors->lines[half],
                                   .values = factors->values,
                                   .b = what->given[half] ? what->half[half] : (cs_stack){0},
                                   .across = what->half[!half],
                                   .out = what->half[half],
                                   .live = half == CS_BY_COLUMN ? factors->live : (cs_stack){0}};
    CS_CHECK(pass->context->backend->vectors->residual(pass->queue, &args, pass->err));
    return cs_pass_pace_entries(pass, args.lines.entries);
}

void cs_factors_destroy(cs_factors *factors) {
    if (!factors)
        return;
    if (factors->method->release)
        factors->method->release(factors);
    cs_buffer_release(factors->tables);
    cs_buffer_release(factors->buffer);
    cs_free(factors->known);
    cs_free(factors);
}
