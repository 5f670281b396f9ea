/* The body of front_kernels.h, compiled once for each dtype by a file that defines REAL, IS_COMPLEX, DTYPE
 * and KERNELS. */
#include <string.h>

#include "backend/sparse_math.h"
#include "cpu/front_kernels.h"
#include "cpu/lapack.h"
#include "cpu/share.h"

/* C's complex product tests for infinities, which stops vectorization. */
#if IS_COMPLEX
typedef REAL _Complex scalar;
INLINE scalar make(REAL re, REAL im) {
    return __builtin_complex(re, im);
}
INLINE scalar times(scalar a, scalar b) {
    return make(__real__ a * __real__ b - __imag__ a * __imag__ b,
                __real__ a * __imag__ b + __imag__ a * __real__ b);
}
#else
typedef REAL scalar;
INLINE scalar make(REAL re, REAL im) {
    return re;
}
INLINE scalar times(scalar a, scalar b) {
    return a * b;
}
#endif

INLINE scalar conjugate(scalar a) {
    return make(__real__ a, -__imag__ a);
}

#include "cpu/front_rows.h"

INLINE scalar narrow(cs_element a) {
    return make((REAL)a.re, (REAL)a.im);
}

INLINE scalar *item_of(cs_stack stack, int64_t item) {
    return (scalar *)stack.data + item * stack.stride;
}

/* y += factor * the conjugate of x */
INLINE void add_conjugate(scalar *restrict y, const scalar *restrict x, scalar factor, int64_t count) {
    for (int64_t k = 0; k < count; k++)
        y[k] += times(factor, conjugate(x[k]));
}

INLINE scalar dot(const scalar *x, const scalar *y, int64_t count) {
    enum { WAYS = 4 };
    scalar sums[WAYS] = {0};
    int64_t k = 0;
    for (; k + WAYS <= count; k += WAYS)
        for (int way = 0; way < WAYS; way++)
            sums[way] += times(x[k + way], y[k + way]);
    scalar sum = (sums[0] + sums[2]) + (sums[1] + sums[3]);
    for (; k < count; k++)
        sum += times(x[k], y[k]);
    return sum;
}

static void hand_on(const cs_assemble_args *args, int64_t item, const cs_front *child, int32_t band) {
    const cs_front_tables *tables = &args->tables;
    const int32_t *cols = tables->parent_col + child->first_col;
    for (int64_t row = (int64_t)band * CS_BAND; row < cs_min((band + 1L) * CS_BAND, cs_front_rank(child));
         row++) {
        const scalar *from = item_of(args->below, item) + child->work + row * child->cols;
        if (row < child->pivots) {
            memcpy(item_of(args->r, item) + cs_front_r_row(child, row) + row, from + row,
                   (size_t)(child->cols - row) * sizeof *from);
            continue;
        }
        const cs_front *parent = &tables->fronts[child->parent];
        scalar *to = item_of(args->work, item) + parent->work +
                     (int64_t)tables->parent_row[child->first_col + row] * parent->cols;
        for (int64_t col = row; col < child->cols; col++)
            to[cols[col]] = from[col];
    }
}

static void place(const cs_assemble_args *args, int64_t item, int64_t first_entry, int64_t last_entry) {
    scalar *work = item_of(args->work, item);
    const scalar *values = item_of(args->values, item);
    for (int64_t k = first_entry; k < last_entry; k++)
        work[args->tables.entry_target[k]] = values[args->tables.entry_source[k]];
}

/* Householder QR of `rows` rows of `span` elements, of which the first `width` count. `span` is a constant,
 * so that a row stays in registers. Leaves R's rows in the front, V unscaled in `a`, and VᴴV with tau in
 * `gram`. */
INLINE void eliminate_columns(const cs_eliminate_args *args, int64_t item, const cs_tile *tile,
                              scalar *restrict a, const int span, scalar *restrict scales,
                              scalar (*restrict gram)[CS_PANEL]) {
    scalar *front = item_of(args->work, item) + tile->work;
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
        scalar *out = front + (int64_t)(tile->head + j) * tile->pitch;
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
            *cs_stack_double(args->live, item, tile->first_pivot + j) = !h.dead;
            *cs_stack_double(args->left, item, tile->first_pivot + j) = h.norm;
        }
    }
}

INLINE void factor_padded(const cs_eliminate_args *args, int64_t item, const cs_tile *tile,
                          scalar *restrict a, const int span) {
    const int64_t width = tile->width;
    scalar *front = item_of(args->work, item) + tile->work, *v = item_of(args->q, item) + tile->q;
    scalar scales[CS_PANEL] = {0}, gram[CS_PANEL][CS_PANEL];
    for (int i = 0; i < tile->rows; i++) {
        scalar *row = front + (int64_t)cs_tile_row(tile, i) * tile->pitch;
        for (int c = 0; c < span; c++)
            a[i * span + c] = c < width ? row[c] : 0;
        /* A later tile reads a whole group of rows. */
        if (i >= width && i < CS_PANEL)
            memset(row, 0, (size_t)width * sizeof *row);
    }
    eliminate_columns(args, item, tile, a, span, scales, gram);
    for (int64_t i = 0; i < tile->rows; i++) {
        for (int c = 0; c < width; c++)
            v[i * width + c] = times(a[i * span + c], scales[c]);
        for (int64_t c = i; c < width; c++)
            v[i * width + c] = c == i ? 1 : 0;
    }

    /* T by its recurrence, transposed into `a` so that each step adds whole rows. */
    scalar *triangle = v + tile->rows * width, *rows[CS_PANEL];
    for (int64_t j = 0; j < width; j++) {
        for (int64_t k = 0; k < j; k++)
            gram[j][k] = -times(gram[j][j], gram[j][k]);
        rows[j] = a + j * span;
        combine_rows(rows[j], rows, gram[j], (int)j, false, span);
        a[j * span + j] = gram[j][j];
        for (int64_t k = 0; k < width; k++)
            triangle[k * width + j] = a[j * span + k];
    }
}

VECTORIZED static void factor(const cs_eliminate_args *args, int64_t item, const cs_tile *tile) {
    _Alignas(64) scalar a[CS_TILE_ROWS * CS_PANEL];
    if (tile->width <= 8)
        factor_padded(args, item, tile, a, 8);
    else if (tile->width <= 16)
        factor_padded(args, item, tile, a, 16);
    else
        factor_padded(args, item, tile, a, CS_PANEL);
}

/* OpenBLAS keeps a product on one thread up to this many multiplications. */
enum { SERIAL_PRODUCTS = IS_COMPLEX ? 32768 : 262144 };

/* How many of the tile's rows from `i` on lie together in the front, up to `most`. */
static int adjacent_rows(const cs_tile *tile, int i, int most) {
    int end = tile->rows;
    if (i < tile->width && (tile->body != tile->head + tile->width || tile->stride != CS_PANEL))
        end = tile->width;
    else if (tile->stride != CS_PANEL)
        end = (int)cs_min(end, i + CS_PANEL - (i - tile->width) % CS_PANEL);
    return (int)cs_min(end - i, most);
}

/* BLAS sees the transposes: Cᵀ -= Cᵀ conj(V) conj(T) Vᵀ. */
static void update_columns(const cs_tile *tile, const scalar *v, scalar *c, int cols) {
    const scalar one = 1, minus_one = -1, zero = 0;
    const int width = tile->width, most = SERIAL_PRODUCTS / (cols * width);
    scalar products[CS_PANEL * CS_STRIP], weights[CS_PANEL * CS_STRIP];
    for (int i = 0, rows; i < tile->rows; i += rows) {
        rows = adjacent_rows(tile, i, most);
        cs_lapack[DTYPE].gemm("N", "C", &cols, &width, &rows, &one,
                              c + (int64_t)cs_tile_row(tile, i) * tile->pitch, &tile->pitch,
                              v + (int64_t)i * width, &width, i > 0 ? &one : &zero, products, &cols);
    }
    cs_lapack[DTYPE].gemm("N", "C", &cols, &width, &width, &one, products, &cols,
                          v + (int64_t)tile->rows * width, &width, &zero, weights, &cols);
    for (int i = 0, rows; i < tile->rows; i += rows) {
        rows = adjacent_rows(tile, i, most);
        cs_lapack[DTYPE].gemm("N", "N", &cols, &rows, &width, &minus_one, weights, &cols,
                              v + (int64_t)i * width, &width, &one,
                              c + (int64_t)cs_tile_row(tile, i) * tile->pitch, &tile->pitch);
    }
}

static void update(const cs_eliminate_args *args, int64_t item, const cs_tile *tile, int32_t strip) {
    const int64_t most = cs_min(CS_STRIP, SERIAL_PRODUCTS / (CS_PANEL * CS_PANEL));
    scalar *c = item_of(args->work, item) + tile->work + tile->width;
    const int64_t end = cs_min((strip + 1L) * CS_STRIP, tile->trailing);
    for (int64_t left = (int64_t)strip * CS_STRIP; left < end; left += most)
        update_columns(tile, item_of(args->q, item) + tile->q, c + left, (int)cs_min(most, end - left));
}

INLINE void reflect_as(const cs_reflect_args *args, int64_t vector, const cs_tile *tile,
                       const int64_t width) {
    const scalar *v = item_of(args->q, vector / args->each) + tile->q, *triangle = v + tile->rows * width;
    scalar *y = item_of(args->vectors, vector), *places[CS_TILE_ROWS];
    scalar products[CS_PANEL] = {0}, weights[CS_PANEL] = {0};
    for (int i = 0; i < tile->rows; i++) {
        places[i] = y + args->tables.slot[tile->first_row + cs_tile_row(tile, i)];
        add_conjugate(products, v + i * width, *places[i], width);
    }
    for (int64_t k = 0; k < width; k++) {
        if (args->adjoint)
            add_conjugate(weights, triangle + k * width, products[k], width);
        else
            weights[k] = dot(triangle + k * width, products, width);
    }
    for (int i = 0; i < tile->rows; i++)
        *places[i] -= dot(v + i * width, weights, width);
}

VECTORIZED static void reflect(const cs_reflect_args *args, int64_t vector, const cs_tile *tile) {
    if (tile->width == CS_PANEL)
        reflect_as(args, vector, tile, CS_PANEL);
    else
        reflect_as(args, vector, tile, tile->width);
}

VECTORIZED static void substitute(const cs_substitute_args *args, int64_t vector, const cs_front *front) {
    const cs_front_tables *tables = &args->tables;
    const scalar *r = item_of(args->r, vector / args->each);
    scalar *all_local = item_of(args->local, vector), *local = all_local + front->first_col;
    scalar *x = item_of(args->vectors, vector);
    if (args->adjoint) {
        const int32_t *start = tables->inflow_start + front->first_col;
        for (int32_t col = 0; col < front->cols; col++) {
            scalar sum = col < front->pivots ? x[front->first_pivot + col] : 0;
            for (int32_t k = start[col]; k < start[col + 1]; k++)
                sum += all_local[tables->inflow[k]];
            local[col] = sum;
        }
        for (int32_t k = 0; k < front->pivots; k++) {
            const scalar *row = r + cs_front_r_row(front, k);
            const scalar solved = x[front->first_pivot + k] = local[k] / conjugate(row[k]);
            add_conjugate(local + k + 1, row + k + 1, -solved, front->cols - k - 1);
        }
        return;
    }
    for (int32_t col = 0; col < front->cols; col++)
        local[col] = x[tables->column[front->first_col + col]];
    for (int32_t k = front->pivots - 1; k >= 0; k--) {
        const scalar *row = r + cs_front_r_row(front, k);
        x[front->first_pivot + k] = local[k] =
            (local[k] - dot(row + k + 1, local + k + 1, front->cols - k - 1)) / row[k];
    }
}

const cs_front_kernels KERNELS = {hand_on, place, factor, update, reflect, substitute};
