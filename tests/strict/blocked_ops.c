/* The operations of the blocked LU, deferred. */
#include "strict.h"

static cs_row_move *reach_moves(const cs_row_move *moves, int64_t count) {
    return strict_reach(moves, count * (int64_t)sizeof *moves);
}

static void reach_panel(cs_panel_args *args) {
    args->window = strict_reach_view(args->window);
    args->pivots = strict_reach(args->pivots, args->width * (int64_t)sizeof *args->pivots);
    strict.factored += args->offset == 0;
}

static void reach_plan_moves(cs_plan_args *args) {
    args->pivots = strict_reach(args->pivots, args->count * (int64_t)sizeof *args->pivots);
    args->moves = reach_moves(args->moves, args->count);
}

static void reach_solve_rows(cs_solve_rows_args *args) {
    args->l = strict_reach_view(args->l);
    args->b = strict_reach_view(args->b);
    args->moves = reach_moves(args->moves, args->count);
    if (cs_max(args->count, args->l.rows) > CS_MOST_SOLVED_ROWS)
        strict_breach("solve_rows got too many rows");
}

static void reach_update(cs_update_args *args) {
    args->a = strict_reach_view(args->a);
    args->b = strict_reach_view(args->b);
    args->c = strict_reach_view(args->c);
}

static void reach_move_left(cs_move_left_args *args) {
    args->a = strict_reach_view(args->a);
    args->moves = reach_moves(args->moves, cs_min(args->a.rows, args->a.cols));
}

STRICT_DEFERRED(blocked, panel, reach_panel, cs_panel_args)
STRICT_DEFERRED(blocked, plan_moves, reach_plan_moves, cs_plan_args)
STRICT_DEFERRED(blocked, solve_rows, reach_solve_rows, cs_solve_rows_args)
STRICT_DEFERRED(blocked, update, reach_update, cs_update_args)
STRICT_DEFERRED(blocked, move_left, reach_move_left, cs_move_left_args)

/* The second device stands for a GPU without clusters. */
static cs_status panel_width(cs_queue *queue, cs_dtype dtype, int64_t rows, int64_t *width, cs_error *err) {
    *width = 0;
    CS_CHECK(strict_call("panel_width", err));
    return strict_ordinal() == 1
               ? CS_OK
               : strict.cpu->blocked->panel_width(strict_cpu_queue(queue), dtype, rows, width, err);
}

const cs_blocked_ops strict_blocked_ops = {
    .panel_width = panel_width,
    .panel = panel,
    .plan_moves = plan_moves,
    .solve_rows = solve_rows,
    .update = update,
    .move_left = move_left,
};
