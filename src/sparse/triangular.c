#include "sparse/triangular.h"

#include "base/alloc.h"
#include "base/ranges.h"
#include "sparse/qr/qr.h"
#include "sparse/square/square.h"

/* Of the vectors that are solved for together. */
#define GROUP_BYTES (256 * CS_MIB)

cs_triangular cs_triangular_of_qr(const cs_factors *factors) {
    const cs_qr *qr = (const cs_qr *)factors;
    return (cs_triangular){factors,
                           ((const cs_plan *)factors->plan)->analysis,
                           {CS_CHOLESKY, .factors = {qr->r}},
                           &qr->resident.sweeps,
                           qr->resident.order,
                           qr->resident.tables.parent_col};
}

cs_triangular cs_triangular_of_square(const cs_factors *factors) {
    const cs_square *own = (const cs_square *)factors;
    const cs_square_plan *plan = factors->plan;
    return (cs_triangular){
        factors,
        plan->analysis,
        {plan->kind, own->transposes, {own->factors[0], own->factors[1]}, own->exchange, own->inverse},
        &own->resident.sweeps,
        own->resident.order[CS_BY_COLUMN],
        own->resident.tables.parent_col};
}

static cs_status start_pass(cs_context *context, const cs_factors *factors, cs_pass *pass, cs_error *err) {
    *pass = (cs_pass){context, NULL, factors->dtype, factors->items, 1, .err = err};
    return cs_context_queue(context, 0, &pass->queue, err);
}

static cs_status take_stack(cs_pass *pass, cs_dtype dtype, int64_t count, int64_t length, cs_stack *out) {
    out->stride = length;
    return cs_context_scratch(pass->context, cs_size_mul(cs_size_mul(count, length), cs_dtype_size(dtype)),
                              &out->data, pass->err);
}

static cs_status read_bands(const cs_triangular *self, cs_pass *pass, cs_stack diagonal, cs_stack scales) {
    const cs_diagonal_args args = {pass->dtype,
                                   pass->items,
                                   self->sweeps->plan->bands.count,
                                   self->sweeps->tables.bands,
                                   self->order,
                                   self->triangles.factors[0],
                                   self->factors->exponents[CS_BY_COLUMN],
                                   diagonal,
                                   scales};
    return pass->context->backend->inverse->diagonal(pass->queue, &args, pass->err);
}

cs_status cs_triangular_diagonal(cs_context *context, void *arg, cs_error *err) {
    const cs_triangular_request *request = arg;
    const cs_triangular *self = &request->source;
    const cs_view exponents = request->views[1];
    int32_t *by_column = NULL;
    cs_stack diagonal;
    cs_pass pass;
    cs_status status;
    CS_TRY(start_pass(context, self->factors, &pass, err));
    CS_TRY(take_stack(&pass, pass.dtype, pass.items, exponents.rows, &diagonal));
    CS_TRY(read_bands(self, &pass, diagonal, (cs_stack){0}));
    CS_TRY(cs_pass_download_stack(&pass, request->views[0], diagonal));
    CS_TRY(cs_pass_download_stack(&pass, exponents, self->factors->exponents[CS_BY_COLUMN]));
    CS_TRY(CS_NEW(by_column, exponents.rows, err));
    for (int64_t item = 0; item < pass.items; item++) {
        int32_t *own = (int32_t *)exponents.data + item * exponents.rows;
        memcpy(by_column, own, (size_t)exponents.rows * sizeof *own);
        for (int64_t k = 0; k < exponents.rows; k++)
            own[k] = by_column[self->analysis->order[k]];
    }
done:
    cs_free(by_column);
    return status;
}

typedef struct {
    const cs_triangular_request *request;
    char *copies[CS_MAX_THREADS]; /* of a band's rows, for each thread */
} unpacking;

/* A band's rows fill the same range of the factor whether they lie by columns or by rows. */
static cs_status unpack_band(void *arg, int64_t index, int thread, cs_error *err) {
    unpacking *self = arg;
    const cs_sweep_plan *plan = self->request->source.sweeps->plan;
    const cs_view *views = self->request->views;
    const cs_band *band = &plan->bands.at[index];
    const int height = cs_band_height(band->pivots, band->left);
    const int64_t size = cs_dtype_size(views[2].dtype),
                  first = band->factor + cs_band_rows(band->cols, band->left);
    if (height == 0)
        return CS_OK;
    if (!self->copies[thread])
        CS_CHECK(CS_NEW(self->copies[thread], size * CS_BAND * self->request->source.analysis->widest, err));
    int32_t *columns = (int32_t *)views[1].data + first;
    for (int32_t row = band->left; row < band->left + height; row++) {
        ((int64_t *)views[0].data)[band->first_pivot + row] = band->factor + cs_band_rows(band->cols, row);
        for (int32_t col = row; col < band->cols; col++)
            *columns++ = col < band->pivots
                             ? band->first_pivot + col
                             : plan->columns->position[band->first_passed + col - band->pivots];
    }
    for (int64_t item = 0, width = band->cols - band->left; item < views[2].count; item++) {
        char *values = cs_view_at(&views[2], item, first, 0);
        memcpy(self->copies[thread], values, (size_t)(cs_band_rows(width, height) * size));
        for (int row = 0; row < height; row++)
            for (int64_t col = row; col < width; col++, values += size)
                cs_store(views[2].dtype, values,
                         cs_load(views[2].dtype,
                                 self->copies[thread] + (cs_band_column(height, col) + row) * size));
    }
    return CS_OK;
}

cs_status cs_triangular_rows(cs_context *context, void *arg, cs_error *err) {
    const cs_triangular_request *request = arg;
    const cs_sweep_plan *plan = request->source.sweeps->plan;
    const int64_t pieces = cs_view_elements(&request->views[2]) / CS_PIECE_ENTRIES;
    unpacking self = {request, {NULL}};
    cs_pass pass;
    CS_CHECK(start_pass(context, request->source.factors, &pass, err));
    CS_CHECK(cs_pass_download_stack(&pass, request->views[2], request->source.triangles.factors[0]));
    ((int64_t *)request->views[0].data)[plan->positions] = request->views[2].rows;
    const cs_status status = cs_workers_run(context->workers, (int)cs_clamp(pieces / 4, 1, CS_MAX_THREADS),
                                            plan->bands.count, unpack_band, &self, err);
    for (int thread = 0; thread < CS_MAX_THREADS; thread++)
        cs_free(self.copies[thread]);
    return status;
}

typedef struct {
    cs_pass pass;
    cs_stack scales, vectors, solution, norms;
    double *seen; /* the norms, on the host */
} half_solver;

/* The unscaled factor is U over the scales, column by column. */
static cs_status solve_group(const cs_triangular_request *request, half_solver *self, int64_t first) {
    cs_pass *pass = &self->pass;
    const cs_backend *backend = pass->context->backend;
    const int64_t n = self->vectors.stride, size = cs_dtype_size(pass->dtype), line = pass->each * size;
    const cs_view view = {self->vectors.data, pass->dtype, false, pass->items, n,
                          pass->each,         n * line,    line,  size};
    const cs_norms_args norms = {pass->dtype, pass->items,   pass->each,
                                 n,           self->vectors, .out = self->norms.data};
    const cs_move_args scaling = {
        .length = n, .to = self->vectors, .from = self->vectors, .scale = self->scales};
    CS_CHECK(cs_upload(pass->context, pass->queue, view, cs_view_cols(request->views[0], first, pass->each),
                       pass->err));
    CS_CHECK(backend->vectors->norms(pass->queue, &norms, pass->err));
    if (request->adjoint)
        CS_CHECK(cs_pass_move(pass, scaling));
    CS_CHECK(cs_sweep(request->source.sweeps, pass,
                      (cs_sweep_args){.upward = request->adjoint,
                                      .factor = request->source.triangles.factors[0],
                                      .b = self->vectors,
                                      .solution = self->solution,
                                      .x = self->vectors}));
    if (!request->adjoint)
        CS_CHECK(cs_pass_move(pass, scaling));
    CS_CHECK(cs_pass_download_with(pass, self->seen, self->norms.data,
                                   cs_pass_vectors(pass) * (int64_t)sizeof(double),
                                   cs_view_cols(request->views[1], first, pass->each), view));
    for (int64_t k = 0; k < cs_pass_vectors(pass); k++)
        if (isnan(self->seen[k]))
            return CS_FAIL(pass->err, CS_BAD_VALUE, "b must not contain infs or NaNs");
    return cs_workers_poll(pass->context->workers, pass->err);
}

cs_status cs_triangular_solve(cs_context *context, void *arg, cs_error *err) {
    const cs_triangular_request *request = arg;
    const cs_view *b = &request->views[0];
    const int64_t rows = cs_sweep_rows(request->source.sweeps->plan, request->adjoint);
    if (cs_view_elements(b) == 0)
        return CS_OK;
    const int64_t column_bytes = cs_size_mul(b->count, (b->rows + rows) * cs_dtype_size(b->dtype));
    const int64_t most = cs_clamp(GROUP_BYTES / column_bytes, 1, b->cols);
    half_solver self = {.seen = NULL};
    cs_pass *pass = &self.pass;
    cs_status status;
    CS_TRY(start_pass(context, request->source.factors, pass, err));
    CS_TRY(CS_NEW(self.seen, b->count * most, err));
    CS_TRY(take_stack(pass, CS_FLOAT64, b->count, b->rows, &self.scales));
    CS_TRY(take_stack(pass, CS_FLOAT64, b->count, most, &self.norms));
    CS_TRY(take_stack(pass, b->dtype, b->count * most, b->rows, &self.vectors));
    CS_TRY(take_stack(pass, b->dtype, b->count * most, rows, &self.solution));
    CS_TRY(read_bands(&request->source, pass, (cs_stack){0}, self.scales));
    for (int64_t first = 0; first < b->cols; first += most) {
        pass->each = cs_min(most, b->cols - first);
        CS_TRY(solve_group(request, &self, first));
    }
done:
    cs_free(self.seen);
    return status;
}
