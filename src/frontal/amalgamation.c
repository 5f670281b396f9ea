/* Relaxed amalgamation (Ashcraft and Grimes, TOMS 15(4), 1989). */
#include "frontal/amalgamation.h"

#include "base/alloc.h"
#include "base/integer.h"

/* A step of the elimination, with the steps merged into it so far. */
typedef struct {
    int64_t zeros; /* entries of its rows of the factor that only merging brought in */
    int32_t pivots, cols;
    int32_t subtree; /* steps, its own included */
    int32_t node;    /* its front. Until those are numbered, the last step of its supernode */
    bool merged;     /* into its parent */
} group;

static int64_t trapezoid(int64_t pivots, int64_t cols) {
    return pivots * cols - pivots * (pivots - 1) / 2;
}

/* A front has a fixed cost, which only the small ones notice. On the public test matrices these percentages
 * keep R within the size that SuiteSparseQR stores. */
static bool qr_allows(const group *front) {
    const int32_t pivots = front->pivots, percent = pivots <= 4    ? 70
                                                    : pivots <= 16 ? 35
                                                    : pivots <= 48 ? 12
                                                                   : 4;
    return 100 * (double)front->zeros <= percent * (double)trapezoid(pivots, front->cols);
}

/* The padding of a square method's front: a number of entries that stands for its fixed cost, and a share. On
 * a plane grid, half of each gives a tenth fewer entries in 45% more fronts. */
enum { FREE_ZEROS = 128, ZEROS_SHARE = 20 };

/* A GPU takes the fronts of a chain in turn, and wide ones cost it several steps each. */
enum { WIDE_FRONT = 32, ZEROS_A_COLUMN_IN_A_CHAIN = 12 };

static bool square_allows(const group *front, bool in_chain) {
    const bool is_slow = in_chain && front->cols > WIDE_FRONT;
    return front->zeros <= (is_slow ? (int64_t)ZEROS_A_COLUMN_IN_A_CHAIN * front->cols : FREE_ZEROS) +
                               trapezoid(front->pivots, front->cols) / ZEROS_SHARE;
}

static inline group united(const group *child, group parent) {
    parent.pivots += child->pivots;
    parent.cols += child->pivots;
    parent.zeros += child->zeros + (int64_t)child->pivots * (parent.cols - child->cols);
    return parent;
}

/* A child with more pivots than this joins its parent only if it is most of the parent's subtree. Otherwise
 * it would wait for a sibling that it could have run beside. */
enum { SMALL_CHILD = 32 };

static inline bool is_most(int64_t part, int64_t whole) {
    return 4 * part >= 3 * whole;
}

static inline void try_merging(group *child, group *parent, bool square) {
    const bool in_chain = is_most(child->subtree, parent->subtree);
    if (child->pivots > SMALL_CHILD && !in_chain)
        return;
    const group front = united(child, *parent);
    child->merged = square ? square_allows(&front, in_chain) : qr_allows(&front);
    if (child->merged)
        *parent = front;
}

/* Merges each main child that brings no padding, so that others are weighed against the whole supernode. */
static void merge_supernodes(const cs_elimination *steps, int32_t n, const int32_t *leader, group *groups) {
    for (int32_t k = 0; k < n; k++) {
        const int32_t parent = steps->parent[k];
        if (parent < 0)
            continue;
        groups[k].merged = steps->count[k] == steps->count[parent] + 1 &&
                           is_most(groups[k].subtree, groups[parent].subtree - 1);
        groups[k].merged |= leader && leader[steps->order[parent]] == steps->order[k];
        if (groups[k].merged)
            groups[parent] = united(&groups[k], groups[parent]);
    }
    for (int32_t k = n - 1; k >= 0; k--)
        if (groups[k].merged)
            groups[k].node = groups[steps->parent[k]].node;
}

/* Returns the number of fronts. */
static int32_t merge_steps(const cs_elimination *steps, int32_t n, bool square, const int32_t *leader,
                           group *groups) {
    const int32_t *parent = steps->parent;
    int32_t fronts = 0;
    for (int32_t k = 0; k < n; k++)
        groups[k] = (group){.pivots = 1, .cols = steps->count[k], .subtree = 1, .node = k};
    for (int32_t k = 0; k < n; k++)
        if (parent[k] >= 0)
            groups[parent[k]].subtree += groups[k].subtree;
    if (square)
        merge_supernodes(steps, n, leader, groups);
    for (int32_t k = 0; k < n; k++) {
        if (parent[k] >= 0 && !groups[k].merged)
            try_merging(&groups[k], &groups[groups[parent[k]].node], square);
        fronts += !groups[k].merged;
    }
    return fronts;
}

static void number_fronts(cs_analysis *self, const cs_elimination *steps, group *groups) {
    const int32_t n = self->pattern.by_row.cols;
    /* Backwards, which meets a parent before its children. */
    int32_t position = n, next = self->node_count;
    for (int32_t k = n - 1; k >= 0; k--) {
        group *own = &groups[k];
        const int32_t above = steps->parent[k] < 0 ? -1 : groups[steps->parent[k]].node;
        own->node = own->merged ? above : --next;
        if (own->merged)
            continue;
        self->nodes[own->node] = (cs_node){position, own->pivots, own->cols, .parent = above};
        cs_link_node(self->nodes, own->node);
        position -= own->pivots;
        self->widest = (int32_t)cs_max(self->widest, own->cols);
        const double wide = own->cols, narrow = own->cols - own->pivots;
        self->r_entries += trapezoid(own->pivots, own->cols);
        self->squares += (wide * wide * wide - narrow * narrow * narrow) / 3;
    }

    /* `first_pivot` starts at the front's end and steps back as its columns arrive. */
    for (int32_t k = n - 1; k >= 0; k--)
        self->order[--self->nodes[groups[k].node].first_pivot] = steps->order[k];
}

static cs_status amalgamate(cs_analysis *self, cs_elimination *steps, bool square, const int32_t *leader,
                            cs_workers *workers, cs_error *err) {
    const int32_t n = self->pattern.by_row.cols;
    group *groups;
    cs_status status;
    CS_CHECK(CS_NEW(groups, n, err));
    self->node_count = merge_steps(steps, n, square, leader, groups);
    CS_TRY(cs_workers_poll(workers, err));
    CS_TRY(CS_NEW(self->nodes, self->node_count, err));
    CS_TRY(CS_NEW(self->order, n, err));
    CS_TRY(CS_NEW(self->position, n, err));
    number_fronts(self, steps, groups);
    self->elimination_order = steps->order;
    steps->order = NULL;
done:
    cs_free(groups);
    return status;
}

cs_status cs_amalgamate_qr(cs_analysis *analysis, cs_elimination *steps, cs_workers *workers, cs_error *err) {
    return amalgamate(analysis, steps, false, NULL, workers, err);
}

cs_status cs_amalgamate_square(cs_analysis *analysis, cs_elimination *steps, const int32_t *leader,
                               cs_workers *workers, cs_error *err) {
    return amalgamate(analysis, steps, true, leader, workers, err);
}
