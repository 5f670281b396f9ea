/* For typed_template.h: one job of a QR, and one tile of a product with Q. */
#ifndef CS_CPU_QR_TEMPLATE_H
#define CS_CPU_QR_TEMPLATE_H

#include "backend/reflector.h"
#include "cpu/lapack.h"
#include "cpu/products.h"
#include "cpu/qr_rows.h"

INLINE scalar *front_of(const cs_factor_args *args, int64_t item, const cs_front *front) {
    return item_of(args->work, item) + front->work;
}

static void clear(const cs_factor_args *args, int64_t item, const cs_front *front, const cs_qr_job *job) {
    scalar *work = front_of(args, item, front);
    const scalar *values = item_of(args->values, item);
    if (job->left == 0)
        memset(work + (int64_t)job->top * front->pitch, 0,
               (size_t)(job->bottom - job->top) * (size_t)front->pitch * sizeof *work);
    for (int64_t row = job->top; job->left > 0 && row < job->bottom; row++)
        memset(work + row * front->pitch + job->left, 0, (size_t)(job->right - job->left) * sizeof *work);
    for (int64_t k = job->first_entry; k < job->first_entry + job->entries; k++)
        work[args->tables.entry_target[k]] = values[args->tables.entry_source[k]];
}

static void hand_on(const cs_factor_args *args, int64_t item, const cs_front *child, int32_t top,
                    int32_t bottom) {
    const cs_qr_tables *tables = &args->tables;
    const cs_front *parent = &tables->fronts[child->parent];
    const int32_t *cols = tables->parent_col + child->first_passed, passed = child->cols - child->pivots;
    for (int64_t row = top - child->pivots; row < bottom - child->pivots; row++) {
        const scalar *from =
            front_of(args, item, child) + (child->pivots + row) * child->pitch + child->pivots;
        scalar *to = front_of(args, item, parent) +
                     (int64_t)tables->parent_row[child->first_passed + row] * parent->pitch;
        for (int64_t col = row; col < passed; col++)
            to[cols[col]] = from[col];
    }
}

static void store(const cs_factor_args *args, int64_t item, const cs_front *front, const cs_qr_job *job) {
    for (int32_t top = job->top; top < cs_min(job->bottom, front->pivots); top += CS_BAND) {
        const int height = cs_band_height(front->pivots, top);
        const int64_t left = cs_max(job->left, top), pitch = front->pitch;
        const scalar *from = front_of(args, item, front) + top * pitch;
        scalar *to = item_of(args->r, item) + front->r + cs_band_rows(front->cols, top) +
                     cs_band_column(height, left - top);
        for (int64_t col = left; col < job->right; col++)
            for (int64_t k = 0; k < cs_min(height, col - top + 1); k++)
                *to++ = from[k * pitch + col];
    }
}

/* Householder QR of `rows` rows of `span` elements, of which the first `width` count. `span` is a constant,
 * so that a row stays in registers. Leaves R's rows in the front, V unscaled in `a`, and VᴴV with tau in
 * `gram`. */
INLINE void eliminate_columns(const cs_factor_args *args, int64_t item, const cs_front *front,
                              const cs_tile *tile, scalar *restrict a, const int span,
                              scalar *restrict scales, scalar (*restrict gram)[CS_PANEL]) {
    scalar *panel = front_of(args, item, front) + tile->left;
    for (int j = 0; j < tile->width; j++) {
        /* Under a staircase many rows have nothing in this column. */
        scalar *active[CS_TILE_ROWS], column[CS_TILE_ROWS];
        _Alignas(lanes) scalar products[CS_PANEL], change[CS_PANEL];
        int count = 0;
        for (int64_t i = j + 1; i < tile->rows; i++) {
            active[count] = a + i * span;
            column[count] = active[count][j];
            count += column[count] != 0;
        }
        combine_rows(products, active, column, count, true, span);

        const scalar *head = a + (int64_t)j * span;
        const cs_reflector h = cs_make_reflector(DTYPE, cs_load(DTYPE, &head[j]), __real__ products[j],
                                                 j < tile->guarded ? args->tol : -1);
        const scalar tau = narrow(h.tau), scale = narrow(h.scale);
        scalar *out = panel + (int64_t)(tile->top[0] + j) * front->pitch;
        for (int c = 0; c < span; c++) {
            const scalar along = head[c] + times(conjugate(scale), products[c]);
            gram[j][c] = conjugate(times(along, scales[c]));
            products[c] = -times(conjugate(tau), along);
            change[c] = times(products[c], scale);
        }
        for (int c = 0; c <= j; c++)
            change[c] = out[c] = 0;
        out[j] = narrow(h.beta);
        for (int c = j + 1; c < tile->width; c++)
            out[c] = head[c] + products[c];
        change_rows(active, column, count, change, j + 1, span);
        gram[j][j] = tau;
        scales[j] = scale;
        if (j < tile->guarded) {
            *cs_stack_double(args->live, item, front->first_pivot + tile->left + j) = !h.dead;
            *cs_stack_double(args->left, item, front->first_pivot + tile->left + j) = h.norm;
        }
    }
}

INLINE void reduce_padded(const cs_factor_args *args, int64_t item, const cs_front *front,
                          const cs_tile *tile, scalar *restrict a, const int span) {
    const int64_t width = tile->width;
    scalar *panel = front_of(args, item, front) + tile->left, *v = item_of(args->q, item) + tile->q;
    scalar scales[CS_PANEL] = {0}, gram[CS_PANEL][CS_PANEL];
    for (int i = 0; i < tile->rows; i++) {
        scalar *row = panel + (int64_t)cs_tile_row(tile, i) * front->pitch;
        for (int c = 0; c < span; c++)
            a[i * span + c] = c < width ? row[c] : 0;
        /* A later tile reads the whole block. */
        if (i >= width && i < CS_PANEL)
            memset(row, 0, (size_t)width * sizeof *row);
    }
    eliminate_columns(args, item, front, tile, a, span, scales, gram);
    for (int64_t i = 0; i < tile->rows; i++) {
        for (int c = 0; c < width; c++)
            v[i * width + c] = times(a[i * span + c], scales[c]);
        for (int64_t c = i; c < width; c++)
            v[i * width + c] = c == i ? 1 : 0;
    }

    /* T by its recurrence, with its columns as rows of `a`. */
    scalar *triangle = v + tile->rows * width, *rows[CS_PANEL];
    for (int64_t j = 0; j < width; j++) {
        for (int64_t k = 0; k < j; k++)
            gram[j][k] = -times(gram[j][j], gram[j][k]);
        rows[j] = a + j * span;
        combine_rows(rows[j], rows, gram[j], (int)j, false, span);
        a[j * span + j] = gram[j][j];
        for (int64_t k = 0; k < width; k++)
            triangle[j * width + k] = a[j * span + k];
    }
}

VECTORIZED static void reduce(const cs_factor_args *args, int64_t item, const cs_front *front,
                              const cs_tile *tile) {
    _Alignas(64) scalar a[CS_TILE_ROWS * CS_PANEL];
    if (tile->width <= 8)
        reduce_padded(args, item, front, tile, a, 8);
    else if (tile->width <= 16)
        reduce_padded(args, item, front, tile, a, 16);
    else
        reduce_padded(args, item, front, tile, a, CS_PANEL);
}

/* OpenBLAS keeps a product on one thread up to this many multiplications. */
enum { SERIAL_PRODUCTS = IS_COMPLEX ? 32768 : 262144 };

/* How many of the tile's rows from `i` on lie together in the front, up to `most`. */
static int adjacent_rows(const cs_tile *tile, int i, int most) {
    int end = (i / CS_PANEL + 1) * CS_PANEL;
    while (end < tile->rows && cs_tile_row(tile, end) == cs_tile_row(tile, end - 1) + 1)
        end += CS_PANEL;
    return (int)cs_min(cs_min(end, tile->rows) - i, most);
}

enum {
    UPDATE_COLS =
        SERIAL_PRODUCTS / (CS_PANEL * CS_PANEL) < 128 ? SERIAL_PRODUCTS / (CS_PANEL * CS_PANEL) : 128
};

/* BLAS sees the transposes: Cᵀ -= Cᵀ conj(V) conj(T) Vᵀ. */
static void update(const cs_tile *tile, const scalar *v, scalar *c, int pitch, int cols) {
    const scalar one = 1, minus_one = -1, zero = 0;
    const int width = tile->width, most = SERIAL_PRODUCTS / (cols * width);
    scalar products[CS_PANEL * UPDATE_COLS], weights[CS_PANEL * UPDATE_COLS], triangle[CS_PANEL * CS_PANEL];
    for (int i = 0, rows; i < tile->rows; i += rows) {
        rows = adjacent_rows(tile, i, most);
        cs_lapack[DTYPE].gemm("N", "C", &cols, &width, &rows, &one, c + (int64_t)cs_tile_row(tile, i) * pitch,
                              &pitch, v + (int64_t)i * width, &width, i > 0 ? &one : &zero, products, &cols);
    }
    const scalar *t = v + (int64_t)tile->rows * width;
    for (int k = 0; IS_COMPLEX && k < width * width; k++)
        triangle[k] = conjugate(t[k]);
    cs_lapack[DTYPE].gemm("N", "N", &cols, &width, &width, &one, products, &cols, IS_COMPLEX ? triangle : t,
                          &width, &zero, weights, &cols);
    for (int i = 0, rows; i < tile->rows; i += rows) {
        rows = adjacent_rows(tile, i, most);
        cs_lapack[DTYPE].gemm("N", "N", &cols, &rows, &width, &minus_one, weights, &cols,
                              v + (int64_t)i * width, &width, &one, c + (int64_t)cs_tile_row(tile, i) * pitch,
                              &pitch);
    }
}

static void factor(const cs_factor_args *args, int64_t item, const cs_qr_job *job) {
    const cs_front *fronts = args->tables.fronts, *front = &fronts[job->front];
    if (job->parts & CS_CLEAR)
        clear(args, item, front, job);
    for (int32_t c = job->parts & CS_TAKE_CHILDREN ? front->first_child : -1; c >= 0; c = fronts[c].sibling)
        hand_on(args, item, &fronts[c], fronts[c].pivots, cs_front_diagonal(&fronts[c]));
    for (int32_t k = 0; k < job->tiles; k++) {
        const cs_tile *tile = &args->tables.tiles[job->first_tile + k];
        if (job->parts & CS_FACTOR)
            reduce(args, item, front, tile);
        for (int64_t left = cs_max(job->left, tile->left + tile->width); left < job->right;
             left += UPDATE_COLS)
            update(tile, item_of(args->q, item) + tile->q, front_of(args, item, front) + left, front->pitch,
                   (int)cs_min(UPDATE_COLS, job->right - left));
    }
    if (job->parts & CS_KEEP_R)
        store(args, item, front, job);
    if (job->parts & CS_HAND_ON)
        hand_on(args, item, front, job->top, job->bottom);
}

/* Three subtractions: of Vᴴy from zero, of T or Tᴴ times that from zero, and of V times that from y. */
INLINE void reflect_as(const cs_reflect_args *args, int64_t item, const cs_tile *tile, int64_t first,
                       const int64_t count) {
    enum { MOST = CS_PANEL };
    const int width = tile->width;
    const scalar *v = item_of(args->q, item) + tile->q, *t = v + (int64_t)tile->rows * width;
    scalar room[2 * CS_PANEL * MOST], *y[CS_TILE_ROWS], *products[CS_PANEL], *weights[CS_PANEL];
    memset(room, 0, (size_t)(2 * count * width) * sizeof *room);
    for (int k = 0; k < width; k++) {
        products[k] = room + k * count;
        weights[k] = products[k] + width * count;
    }
    for (int i = 0; i < tile->rows; i++)
        y[i] = vector_row(args->vectors, item, args->each,
                          args->tables.slot[tile->first_row + cs_tile_row(tile, i)]) +
               first;
    subtract_product((product){products, width, v, 1, width, y, tile->rows, count}, true);
    if (args->adjoint)
        subtract_product((product){weights, width, t, width, 1, products, width, count}, true);
    else
        subtract_product((product){weights, width, t, 1, width, products, width, count}, false);
    subtract_product((product){y, tile->rows, v, width, 1, weights, width, count}, false);
}

VECTORIZED static void reflect(const cs_reflect_args *args, int64_t item, const cs_tile *tile) {
    if (args->each == 1)
        reflect_as(args, item, tile, 0, 1);
    for (int64_t first = 0; args->each > 1 && first < args->each; first += CS_PANEL)
        reflect_as(args, item, tile, first, cs_min(CS_PANEL, args->each - first));
}

#endif
