/* The ordering times are fitted to meshes, circuits and linear programs of 1e4 to 5e6 entries, for dissection
 * from its work and its critical path, and are mostly within a factor of two. The others are round figures.
 */
#include "frontal/forecast.h"

#include "base/alloc.h"
#include "ordering/density.h"

typedef struct {
    double amd_entry, amd_column, nd, nd_entry;
    /* For each pair of entries in one row. Rows of even length, as in a mesh, mostly repeat one another's
     * pairs. The surplus that uneven rows bring is new edges of AᵀA, and in a graph makes separators hard to
     * find. */
    double nd_pair, nd_surplus_pair;
    /* A factorization takes two flops or more for each unit of `squares`. */
    double cpu_square, gpu, gpu_square;
    double cpu_column, gpu_column; /* on the tree's longest path */
} prices;

static const prices qr_prices = {.amd_entry = 0.2e-6,
                                 .nd = 8e-3,
                                 .nd_entry = 0.07e-6,
                                 .nd_pair = 0.001e-6,
                                 .nd_surplus_pair = 0.012e-6,
                                 .cpu_square = 2e-10,
                                 .gpu_square = 4e-12,
                                 .gpu_column = 5e-6};
/* A long path is charged on both devices, so that small factors are quick on a GPU too. */
static const prices square_prices = {.amd_entry = 0.07e-6,
                                     .amd_column = 0.15e-6,
                                     .nd = 3.5e-3,
                                     .nd_entry = 0.035e-6,
                                     .nd_surplus_pair = 0.006e-6,
                                     .cpu_square = 4e-11,
                                     .gpu = 0.02,
                                     .gpu_square = 2e-13,
                                     .cpu_column = 1e-6,
                                     .gpu_column = 1e-6};

static const prices *prices_of(cs_structure structure) {
    return structure.by_row ? &qr_prices : &square_prices;
}

double cs_minimum_degree_seconds(cs_structure structure) {
    const prices *price = prices_of(structure);
    return price->amd_entry * (double)cs_pattern_entries(structure.by_column) +
           price->amd_column * structure.by_column->rows;
}

double cs_dissection_seconds(cs_structure structure) {
    const prices *price = prices_of(structure);
    const cs_pattern *by_row = structure.by_row ? structure.by_row : structure.by_column;
    const int64_t dense = cs_dense_length(by_row->cols);
    int64_t pairs = 0;
    for (int32_t row = 0; row < by_row->rows; row++) {
        const int64_t length = cs_pattern_length(by_row, row);
        pairs += length <= dense ? length * length : 0;
    }
    const double entries = (double)cs_pattern_entries(by_row);
    const double even_pairs = fmin((double)pairs, entries * entries / (double)cs_max(by_row->rows, 1));
    return price->nd + price->nd_entry * entries + price->nd_pair * even_pairs +
           price->nd_surplus_pair * ((double)pairs - even_pairs);
}

cs_status cs_factor_seconds(cs_structure structure, const cs_elimination *plan, double *seconds,
                            cs_error *err) {
    const prices *price = prices_of(structure);
    int32_t *depth, height = 0;
    CS_CHECK(CS_NEW(depth, structure.by_column->rows, err));
    for (int32_t k = structure.by_column->rows - 1; k >= 0; k--) {
        depth[k] = structure.weight ? structure.weight[plan->order[k]] : 1;
        depth[k] += plan->parent[k] < 0 ? 0 : depth[plan->parent[k]];
        height = depth[k] > height ? depth[k] : height;
    }
    cs_free(depth);
    *seconds = fmin(price->cpu_square * plan->squares + price->cpu_column * height,
                    price->gpu + price->gpu_square * plan->squares + price->gpu_column * height);
    return CS_OK;
}
