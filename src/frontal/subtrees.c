#include "frontal/subtrees.h"

#include <math.h>

#include "base/list.h"
#include "base/ranges.h"

double cs_sum_subtrees(const cs_analysis *analysis, double *cost) {
    double total = 0;
    for (int32_t front = 0; front < analysis->node_count; front++)
        total += isfinite(cost[front]) ? cost[front] : 0;
    for (int32_t front = 0; front < analysis->node_count; front++)
        if (analysis->nodes[front].parent >= 0)
            cost[analysis->nodes[front].parent] += cost[front];
    return total;
}

int32_t cs_subtrees_end(const cs_analysis *analysis, const double *cost, double limit, int32_t first,
                        int32_t stop) {
    int32_t end = first;
    for (double total = 0; end < stop && cost[end] <= limit && total <= limit / 2; end++) {
        const int32_t parent = analysis->nodes[end].parent;
        total += parent < 0 || !(cost[parent] <= limit) ? cost[end] : 0;
    }
    return end;
}

typedef struct {
    int32_t first, end;
} run;

typedef struct {
    CS_LIST(run) runs;
    cs_front_visit visit;
    void *arg;
    cs_workers *workers;
    double *cost, visited; /* subtrees that cost no more than the second are done */
} walk;

static cs_status visit_run(void *arg, int64_t index, int thread, cs_error *err) {
    const walk *self = arg;
    for (int32_t front = self->runs.at[index].first; front < self->runs.at[index].end; front++) {
        if (self->cost[front] <= self->visited)
            continue;
        if (self->visited > 0)
            CS_CHECK(cs_workers_poll(self->workers, err));
        CS_CHECK(self->visit(self->arg, front, thread, err));
    }
    return CS_OK;
}

cs_status cs_visit_fronts(const cs_analysis *analysis, cs_workers *workers, cs_front_visit visit, void *arg,
                          cs_error *err) {
    /* Enough runs to balance any team, of at least 0.1 ms each. Larger subtrees follow in stages. */
    enum { RUNS_WANTED = 256, LEAST_COLUMNS = CS_PIECE_ENTRIES / 8, GROWTH = 6 };
    const int32_t count = analysis->node_count;
    walk self = {.visit = visit, .arg = arg, .workers = workers, .visited = -1};
    cs_status status = CS_OK;
    CS_CHECK(CS_NEW(self.cost, count, err));
    for (int32_t front = 0; front < count; front++)
        self.cost[front] = analysis->nodes[front].cols;
    const double total = cs_sum_subtrees(analysis, self.cost);
    for (double limit = fmax(total / RUNS_WANTED, LEAST_COLUMNS); self.visited < total; limit *= GROWTH) {
        self.runs.count = 0;
        for (int32_t front = 0; front < count;) {
            const run found = {front, cs_subtrees_end(analysis, self.cost, limit, front, count)};
            if (found.end > front)
                CS_TRY(CS_PUSH(self.runs, found, err));
            front = (int32_t)cs_max(found.end, front + 1);
        }
        CS_TRY(cs_workers_run(workers, (int)cs_clamp(self.runs.count / 4, 1, CS_MAX_THREADS), self.runs.count,
                              visit_run, &self, err));
        self.visited = limit;
    }
done:
    cs_free(self.cost);
    cs_free(self.runs.at);
    return status;
}
