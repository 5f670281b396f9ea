/* Only consecutive children are summed, which keeps the postorder. Sums are summed in their turn. */
#include "frontal/crowds.h"

#include "base/integer.h"
#include "base/list.h"
#include "frontal/columns.h"

/* On a GPU a front costs as much as four children, so a sum gains nothing for a parent with up to CROWD. */
enum { CROWD = 12, MOST_TERMS = 8, LEAST_TERMS = 3 };
/* A sum's block has at most half the entries of its terms, plus these. That bounds all sums together. */
enum { FREE_ENTRIES = 128 };

/* A child, or a sum of children. */
typedef struct {
    int32_t node;  /* sums are numbered after the fronts, as they are made */
    int32_t last;  /* the last front in its subtree */
    int32_t count; /* of the columns that it passes on */
    int64_t first; /* where those are listed: in `columns` for a front, and in `pool` for a sum */
} term;

typedef struct {
    int32_t last, cols, parent;
} sum;

typedef struct {
    cs_analysis *analysis;
    cs_columns columns;
    CS_LIST(term) terms;
    CS_LIST(sum) sums;
    CS_LIST(int32_t) pool;
    bool *present; /* by position: in the union that is being made */
    cs_workers *workers;
    cs_error *err;
} thinning;

static bool is_crowded(const cs_analysis *analysis, int32_t front) {
    int children = 0;
    for (int32_t child = analysis->nodes[front].first_child; child >= 0 && children <= CROWD;
         child = analysis->nodes[child].sibling)
        children++;
    return children > CROWD;
}

/* Finds the most leading terms that are worth a sum, or 1, and appends the columns of that sum to the pool.
 */
static cs_status unite_terms(thinning *self, const term *terms, int64_t count, int64_t *taken) {
    const int64_t first = self->pool.count;
    int64_t end = first;
    double entries = 0;
    *taken = 1;
    for (int64_t k = 0; k < cs_min(count, MOST_TERMS); k++) {
        const bool is_sum = terms[k].node >= self->analysis->node_count;
        for (int64_t at = terms[k].first; at < terms[k].first + terms[k].count; at++) {
            const int32_t position = is_sum ? self->pool.at[at] : self->columns.position[at];
            if (!self->present[position])
                CS_CHECK(CS_PUSH(self->pool, position, self->err));
            self->present[position] = true;
        }
        const double cols = (double)(self->pool.count - first);
        entries += terms[k].count * (terms[k].count + 1.0) / 2;
        if (k + 1 >= LEAST_TERMS && cols * (cols + 1) / 2 <= entries / 2 + FREE_ENTRIES) {
            *taken = k + 1;
            end = self->pool.count;
        }
    }
    for (int64_t at = first; at < self->pool.count; at++)
        self->present[self->pool.at[at]] = false;
    self->pool.count = end;
    return CS_OK;
}

static cs_status sum_once(thinning *self, int32_t front) {
    const int32_t fronts = self->analysis->node_count;
    term *terms = self->terms.at;
    int64_t kept = 0;
    for (int64_t next = 0, taken; next < self->terms.count; next += taken) {
        const int64_t first = self->pool.count;
        if (kept % 256 == 0)
            CS_CHECK(cs_workers_poll(self->workers, self->err));
        CS_CHECK(unite_terms(self, terms + next, self->terms.count - next, &taken));
        term made = terms[next];
        if (taken > 1) {
            made = (term){fronts + (int32_t)self->sums.count, terms[next + taken - 1].last,
                          (int32_t)(self->pool.count - first), first};
            CS_CHECK(CS_PUSH(self->sums, ((sum){made.last, made.count, front}), self->err));
            for (const term *own = terms + next; own < terms + next + taken; own++)
                if (own->node < fronts)
                    self->analysis->nodes[own->node].parent = made.node;
                else
                    self->sums.at[own->node - fronts].parent = made.node;
        }
        terms[kept++] = made;
    }
    self->terms.count = kept;
    return CS_OK;
}

static cs_status thin_front(thinning *self, int32_t front) {
    const cs_node *nodes = self->analysis->nodes;
    self->terms.count = self->pool.count = 0;
    for (int32_t child = nodes[front].first_child; child >= 0; child = nodes[child].sibling) {
        const term own = {child, child, nodes[child].cols - nodes[child].pivots,
                          self->columns.first_passed[child]};
        CS_CHECK(CS_PUSH(self->terms, own, self->err));
    }
    for (int64_t before = INT64_MAX; self->terms.count > CROWD && self->terms.count < before - before / 8;) {
        before = self->terms.count;
        CS_CHECK(sum_once(self, front));
    }
    return CS_OK;
}

/* A sum follows the last front in its subtree, and the earlier sums that do so too. */
static cs_status insert_sums(const thinning *self) {
    cs_analysis *analysis = self->analysis;
    const int32_t fronts = analysis->node_count, total = fronts + (int32_t)self->sums.count;
    const sum *sums = self->sums.at;
    int32_t *number;
    cs_node *nodes;
    cs_status status;
    CS_CHECK(CS_NEW_ZEROED(number, total, self->err));
    CS_TRY(CS_NEW(nodes, total, self->err));
    for (int32_t k = fronts; k < total; k++)
        number[k] = ++number[sums[k - fronts].last];
    for (int32_t front = 0, next = 0; front < fronts; front++) {
        const int32_t followers = number[front];
        nodes[number[front] = next] = analysis->nodes[front];
        next += 1 + followers;
    }
    for (int32_t k = fronts; k < total; k++) {
        const sum *own = &sums[k - fronts];
        const cs_node *last = &analysis->nodes[own->last];
        number[k] += number[own->last];
        nodes[number[k]] = (cs_node){last->first_pivot + last->pivots, 0, own->cols, .parent = own->parent};
    }
    for (int32_t k = total - 1; k >= 0; k--) {
        nodes[k].parent = nodes[k].parent < 0 ? -1 : number[nodes[k].parent];
        cs_link_node(nodes, k);
    }
    cs_free(analysis->nodes);
    analysis->nodes = nodes;
    analysis->node_count = total;
done:
    cs_free(number);
    return status;
}

cs_status cs_thin_crowds(cs_analysis *analysis, cs_workers *workers, cs_error *err) {
    thinning self = {analysis, .workers = workers, .err = err};
    int64_t columns = 0;
    bool crowded = false;
    cs_status status;
    for (int32_t front = 0; front < analysis->node_count; front++) {
        columns += analysis->nodes[front].cols;
        crowded = crowded || is_crowded(analysis, front);
    }
    if (!crowded || columns > INT32_MAX / 2)
        return CS_OK;
    CS_TRY(cs_columns_create(analysis, workers, &self.columns, err));
    CS_TRY(CS_NEW_ZEROED(self.present, analysis->pattern.by_row.cols, err));
    for (int32_t front = 0; front < analysis->node_count; front++)
        if (is_crowded(analysis, front))
            CS_TRY(thin_front(&self, front));
    status = insert_sums(&self);
done:
    cs_columns_free(&self.columns);
    cs_free(self.terms.at);
    cs_free(self.sums.at);
    cs_free(self.pool.at);
    cs_free(self.present);
    return status;
}
