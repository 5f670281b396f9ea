/* For square_template.h: Cholesky, LDL and LU of the square where a band's pivots meet. It lies by rows, and
 * is factored in place. */
#ifndef CS_CPU_SQUARE_PIVOTS_H
#define CS_CPU_SQUARE_PIVOTS_H

#include "backend/square_ops.h"
#include "cpu/scalar.h"

typedef struct {
    scalar *corner;
    int64_t pitch;
    int order;
    bool hermitian; /* as against complex symmetric */
    REAL lift;
    scalar *pivots, *inverse; /* these three from the band's first position on */
    int32_t *exchange;
    int32_t lifted, failed; /* how many, and the first or -1 */
} pivot_square;

INLINE scalar *at(const pivot_square *self, int row, int col) {
    return self->corner + row * self->pitch + col;
}

/* What lies across the diagonal from this entry. */
INLINE scalar mirrored(const pivot_square *self, scalar entry) {
    return conjugate_if(self->hermitian, entry);
}

/* Drops what rounding has left in the imaginary part of a number that should be real. */
INLINE scalar cleaned(const pivot_square *self, scalar number) {
    return self->hermitian ? make(__real__ number, 0) : number;
}

INLINE scalar diagonal_entry(const pivot_square *self, int k) {
    return cleaned(self, *at(self, k, k));
}

INLINE scalar lifted(pivot_square *self, scalar pivot) {
    const REAL size = size_of(pivot);
    if (!(size < self->lift))
        return pivot;
    self->lifted++;
    return size == 0 ? self->lift : pivot / size * self->lift;
}

INLINE void note_exchange(pivot_square *self, int k, int other) {
    const int32_t kept = self->exchange[k];
    self->exchange[k] = self->exchange[other];
    self->exchange[other] = kept;
}

/* Leaves U in the upper triangle. */
INLINE void factor_cholesky(pivot_square *self) {
    for (int k = 0; k < self->order; k++) {
        scalar *row = at(self, k, 0);
        REAL pivot = __real__ row[k];
        if (!(pivot > 0)) {
            self->failed = self->failed < 0 ? k : self->failed;
            pivot = 1;
        }
        const REAL root = (REAL)sqrt((double)pivot), inverse = 1 / root;
        self->pivots[k] = pivot;
        row[k] = root;
        for (int j = k + 1; j < self->order; j++)
            row[j] *= inverse;
        for (int i = k + 1; i < self->order; i++)
            add_row(at(self, i, i), row + i, -conjugate(row[i]), self->order - i);
    }
}

/* Leaves U in the upper triangle, and Wᴴ beneath it. */
INLINE void factor_lu(pivot_square *self) {
    for (int k = 0; k < self->order; k++) {
        int best = k;
        for (int i = k + 1; i < self->order; i++)
            best = size_of(*at(self, i, k)) > size_of(*at(self, best, k)) ? i : best;
        if (size_of(*at(self, k, k)) < (REAL)CS_LU_SHARE * size_of(*at(self, best, k))) {
            note_exchange(self, k, best);
            for (int j = 0; j < self->order; j++)
                swap(at(self, k, j), at(self, best, j));
        }
        self->pivots[k] = *at(self, k, k) = lifted(self, *at(self, k, k));
        const scalar inverse = reciprocal(self->pivots[k]);
        for (int i = k + 1; i < self->order; i++) {
            const scalar multiplier = *at(self, i, k) = times(*at(self, i, k), inverse);
            if (multiplier != 0)
                add_row(at(self, i, k + 1), at(self, k, k + 1), -multiplier, self->order - k - 1);
        }
    }
}

/* Exchanges rows and columns k <= other, in the upper triangle. */
INLINE void exchange_both(pivot_square *self, int k, int other) {
    if (other == k)
        return;
    note_exchange(self, k, other);
    swap(at(self, k, k), at(self, other, other));
    for (int i = 0; i < k; i++)
        swap(at(self, i, k), at(self, i, other));
    for (int i = k + 1; i < other; i++) {
        const scalar kept = *at(self, k, i);
        *at(self, k, i) = mirrored(self, *at(self, i, other));
        *at(self, i, other) = mirrored(self, kept);
    }
    *at(self, k, other) = mirrored(self, *at(self, k, other));
    for (int j = other + 1; j < self->order; j++)
        swap(at(self, k, j), at(self, other, j));
}

/* A row's largest entry off the diagonal. */
typedef struct {
    int row, col;
    REAL size;
} rook;

INLINE rook search_row(const pivot_square *self, int first, int row) {
    rook found = {row, row, 0};
    for (int j = first; j < self->order; j++) {
        const REAL size = size_of(j < row ? *at(self, j, row) : *at(self, row, j));
        if (j != row && size > found.size)
            found = (rook){row, j, size};
    }
    return found;
}

/* Brings the next pivot to k, and gives its order. The rook moves only to larger entries, so it stops. */
INLINE int choose_pivot(pivot_square *self, int k) {
    rook last = {k, k, 0};
    for (;;) {
        const rook next = search_row(self, k, last.col);
        if (!(size_of(diagonal_entry(self, next.row)) < (REAL)CS_LDL_SHARE * next.size)) {
            exchange_both(self, k, next.row);
            return 1;
        }
        if (next.size <= last.size)
            break;
        last = next;
    }
    if (last.size < self->lift)
        return 1;
    exchange_both(self, k, (int)cs_min(last.row, last.col));
    exchange_both(self, k + 1, (int)cs_max(last.row, last.col));
    return 2;
}

/* Writes D's block at k to `pivots` and `inverse`, and leaves an identity in its place. */
INLINE void invert_pivot(pivot_square *self, int k, int order) {
    scalar *inverse = self->inverse + 3 * k;
    const scalar first = diagonal_entry(self, k);
    *at(self, k, k) = 1;
    inverse[0] = inverse[3 * order - 1] = 0;
    if (order == 1) {
        self->pivots[k] = lifted(self, first);
        inverse[1] = reciprocal(self->pivots[k]);
        return;
    }
    const scalar beside = *at(self, k, k + 1), second = diagonal_entry(self, k + 1);
    self->pivots[k] = cleaned(self, times(first, second) - times(beside, mirrored(self, beside)));
    self->pivots[k + 1] = *at(self, k + 1, k + 1) = 1;
    *at(self, k, k + 1) = 0;
    const scalar scale = reciprocal(self->pivots[k]);
    inverse[1] = times(second, scale);
    inverse[2] = -times(beside, scale);
    inverse[3] = mirrored(self, inverse[2]);
    inverse[4] = times(first, scale);
}

/* A row of D⁻¹ times rows that lie `pitch` apart, of which `from` is its own. Where a coefficient is zero,
 * that neighbour is not read. */
INLINE void divide_row(scalar *restrict to, const scalar *inverse, const scalar *from, int64_t pitch,
                       int64_t count, const bool conjugated) {
    for (int64_t v = 0; v < count; v++)
        to[v] = times(inverse[1], conjugate_if(conjugated, from[v]));
    for (int step = -1; step <= 1; step += 2)
        for (int64_t v = 0; inverse[1 + step] != 0 && v < count; v++)
            to[v] += times(inverse[1 + step], conjugate_if(conjugated, from[step * pitch + v]));
}

/* Leaves U in the upper triangle. */
INLINE void factor_ldl(pivot_square *self) {
    for (int k = 0, rest; k < self->order; k = rest) {
        rest = k + choose_pivot(self, k);
        invert_pivot(self, k, rest - k);
        scalar quotients[2][CS_BAND];
        for (int row = k; row < rest; row++)
            divide_row(quotients[row - k] + rest, self->inverse + 3 * row, at(self, row, rest), self->pitch,
                       self->order - rest, false);
        for (int row = k; row < rest; row++)
            for (int i = rest; i < self->order; i++) {
                add_row(at(self, i, i), at(self, row, i), -mirrored(self, quotients[row - k][i]),
                        self->order - i);
                *at(self, row, i) = quotients[row - k][i];
            }
    }
}

#endif
