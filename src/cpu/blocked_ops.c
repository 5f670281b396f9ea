/* The operations of the blocked LU on the CPU. LAPACK's own getrf is faster here; these let tests run the
 * schedule. */
#include <string.h>

#include "cpu/cpu.h"
#include "cpu/lapack.h"

/* Narrow, so that small matrices exercise the recursion within a tile. */
enum { PANEL_WIDTH = 4 };

typedef struct {
    double parts[2];
} scalar;

static scalar scalar_of(cs_dtype dtype, double value) {
    const float narrow[2] = {(float)value, 0};
    scalar held = {{value, 0}};
    if (cs_dtype_is_single(dtype))
        memcpy(&held, narrow, sizeof narrow);
    return held;
}

static cs_status panel_width(cs_queue *queue, cs_dtype dtype, int64_t rows, int64_t *width, cs_error *err) {
    *width = cs_lapack_is_bound() ? PANEL_WIDTH : 0;
    return CS_OK;
}

static void move_rows(const cs_view *b, const cs_row_move *moves, int64_t count) {
    const size_t size = (size_t)cs_dtype_size(b->dtype);
    scalar top[CS_MOST_SOLVED_ROWS], low[CS_MOST_SOLVED_ROWS];
    for (int64_t col = 0; col < b->cols; col++) {
        for (int64_t i = 0; i < count; i++) {
            memcpy(&top[i], cs_view_at(b, 0, moves[i].source, col), size);
            memcpy(&low[i], cs_view_at(b, 0, moves[i].low_source, col), size);
        }
        for (int64_t i = 0; i < count; i++) {
            memcpy(cs_view_at(b, 0, i, col), &top[i], size);
            if (moves[i].low_target >= count)
                memcpy(cs_view_at(b, 0, moves[i].low_target, col), &low[i], size);
        }
    }
}

static cs_status plan_moves(cs_queue *queue, const cs_plan_args *args, cs_error *err) {
    for (int32_t row = 0; row < args->count; row++)
        args->moves[row] = cs_plan_move(row, args->pivots, (int32_t)args->count, (int32_t)args->offset + 1);
    return CS_OK;
}

static cs_status panel(cs_queue *queue, const cs_panel_args *args, cs_error *err) {
    const cs_view *window = &args->window;
    const int m = (int)window->rows, n = (int)args->width, lda = (int)cs_view_leading(window);
    int info;
    cs_row_move moves[PANEL_WIDTH];
    cs_lapack[window->dtype].getrf(&m, &n, cs_view_at(window, 0, 0, args->first), &lda, args->pivots, &info);
    for (int i = 0; i < n; i++)
        args->pivots[i] = (int32_t)(cs_clamp(args->pivots[i], 1, m) + args->offset);
    CS_CHECK(plan_moves(queue, &(cs_plan_args){args->pivots, n, args->offset, moves}, err));
    const int64_t end = args->first + n;
    const cs_view before = cs_view_cols(*window, 0, args->first),
                  after = cs_view_cols(*window, end, window->cols - end);
    move_rows(&before, moves, n);
    move_rows(&after, moves, n);
    return CS_OK;
}

static cs_status solve_rows(cs_queue *queue, const cs_solve_rows_args *args, cs_error *err) {
    const cs_view *l = &args->l, *b = &args->b;
    const int m = (int)l->rows, n = (int)b->cols, lda = (int)cs_view_leading(l),
              ldb = (int)cs_view_leading(b);
    const scalar one = scalar_of(b->dtype, 1);
    move_rows(b, args->moves, args->count);
    cs_lapack[b->dtype].trsm("L", "L", "N", "U", &m, &n, &one, l->data, &lda, b->data, &ldb);
    return CS_OK;
}

static cs_status update(cs_queue *queue, const cs_update_args *args, cs_error *err) {
    const cs_view *a = &args->a, *b = &args->b, *c = &args->c;
    const int m = (int)c->rows, n = (int)c->cols, k = (int)a->cols;
    const int lda = (int)cs_view_leading(a), ldb = (int)cs_view_leading(b), ldc = (int)cs_view_leading(c);
    const scalar one = scalar_of(c->dtype, 1), minus_one = scalar_of(c->dtype, -1);
    cs_lapack[c->dtype].gemm("N", "N", &m, &n, &k, &minus_one, a->data, &lda, b->data, &ldb, &one, c->data,
                             &ldc);
    return CS_OK;
}

static cs_status move_left(cs_queue *queue, const cs_move_left_args *args, cs_error *err) {
    const cs_view *a = &args->a;
    const int64_t steps = cs_min(a->rows, a->cols);
    for (int64_t first = args->tile; first < steps; first += args->tile) {
        const cs_view left = cs_view_cols(cs_view_rows(*a, first, a->rows - first), 0, first);
        move_rows(&left, args->moves + first, cs_min(args->tile, steps - first));
    }
    return CS_OK;
}

const cs_blocked_ops cs_cpu_blocked_ops = {
    .panel_width = panel_width,
    .panel = panel,
    .plan_moves = plan_moves,
    .solve_rows = solve_rows,
    .update = update,
    .move_left = move_left,
};
