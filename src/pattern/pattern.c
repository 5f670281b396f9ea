/* Patterns and their transposes.
 *
 * To transpose, each thread takes a band of columns and picks its entries out of the blocks of rows that
 * reach that band. No two threads write one place, and no thread needs counters of its own. */
#include "pattern/pattern.h"

#include <string.h>

#include "base/alloc.h"
#include "base/ranges.h"

/* Every band may have to read every entry, so a band is worth a thread only with this many of its own. */
#define BAND_ENTRIES 65536

cs_status cs_pattern_create(cs_pattern *out, int32_t rows, int32_t cols, int64_t entries, cs_error *err) {
    *out = (cs_pattern){.rows = rows, .cols = cols};
    if (CS_NEW(out->start, (int64_t)rows + 1, err) == CS_OK && CS_NEW(out->index, entries, err) == CS_OK)
        return CS_OK;
    cs_pattern_free(out);
    return CS_NO_HOST_MEMORY;
}

void cs_pattern_free(cs_pattern *pattern) {
    cs_free(pattern->start);
    cs_free(pattern->index);
    *pattern = (cs_pattern){0};
}

typedef struct {
    int32_t low, high;
} reach;

typedef struct {
    const cs_pattern *from;
    cs_pattern *to;
    int64_t *source;
    cs_workers *workers;
    int64_t block_rows, band_cols;
    reach *reaches; /* by block of rows: its least and greatest column */
    int64_t band_start[CS_MAX_THREADS];
} transposition;

static cs_status measure_block(void *arg, int64_t first, int64_t last, cs_error *err) {
    (void)err;
    const transposition *job = arg;
    reach seen = {INT32_MAX, -1};
    for (int64_t k = job->from->start[first]; k < job->from->start[last]; k++) {
        const int32_t col = job->from->index[k];
        seen.low = col < seen.low ? col : seen.low;
        seen.high = col > seen.high ? col : seen.high;
    }
    job->reaches[first / job->block_rows] = seen;
    return CS_OK;
}

/* Counts the entries of each column of a band or, with `place`, stores them. Either way start[col + 1] is the
 * column's cursor, so that it ends as the start of the next. */
static inline cs_status sweep_band(const transposition *job, int64_t low, int64_t width, bool place,
                                   cs_error *err) {
    const cs_pattern from = *job->from;
    int64_t *cursor = job->to->start + 1, *source = job->source;
    int32_t *index = job->to->index;
    for (int64_t first = 0, block = 0; first < from.rows; first += job->block_rows, block++) {
        if (job->reaches[block].high < low || job->reaches[block].low >= low + width)
            continue;
        CS_CHECK(cs_workers_poll(job->workers, err));
        const int64_t last = cs_min(first + job->block_rows, from.rows);
        for (int64_t row = first; row < last; row++)
            for (int64_t k = from.start[row], end = from.start[row + 1]; k < end; k++) {
                if ((uint64_t)(from.index[k] - low) >= (uint64_t)width)
                    continue;
                const int64_t slot = cursor[from.index[k]]++;
                if (place)
                    index[slot] = (int32_t)row;
                if (place && source)
                    source[slot] = k;
            }
    }
    return CS_OK;
}

static cs_status count_band(void *arg, int64_t band, int thread, cs_error *err) {
    (void)thread;
    transposition *job = arg;
    const int64_t low = band * job->band_cols, width = cs_min(job->band_cols, job->from->cols - low);
    int64_t *cursor = job->to->start + 1 + low;
    memset(cursor, 0, (size_t)width * sizeof *cursor);
    CS_CHECK(sweep_band(job, low, width, false, err));
    job->band_start[band] = cs_running_sum(cursor, width);
    return CS_OK;
}

static cs_status fill_band(void *arg, int64_t band, int thread, cs_error *err) {
    (void)thread;
    const transposition *job = arg;
    const int64_t low = band * job->band_cols, width = cs_min(job->band_cols, job->from->cols - low);
    for (int64_t col = low; col < low + width; col++)
        job->to->start[col + 1] += job->band_start[band];
    return sweep_band(job, low, width, true, err);
}

cs_status cs_pattern_transpose(const cs_pattern *pattern, cs_pattern *out, int64_t *source,
                               cs_workers *workers, cs_error *err) {
    const int64_t entries = cs_pattern_entries(pattern);
    const int threads =
        entries < 2 * BAND_ENTRIES ? 1 : (int)cs_min(entries / BAND_ENTRIES, cs_workers_count(workers));
    transposition job = {.from = pattern, .to = out, .source = source, .workers = workers};
    job.block_rows = cs_grain(pattern->rows, entries);
    job.band_cols = cs_max(cs_ceil_div(pattern->cols, threads), 1);
    const int64_t bands = cs_ceil_div(pattern->cols, job.band_cols);
    cs_status status;

    CS_TRY(cs_pattern_create(out, pattern->cols, pattern->rows, entries, err));
    CS_TRY(CS_NEW(job.reaches, cs_ceil_div(pattern->rows, job.block_rows), err));
    CS_TRY(cs_for_ranges(workers, pattern->rows, job.block_rows, measure_block, &job, err));
    out->start[0] = 0;
    CS_TRY(cs_workers_run(workers, threads, bands, count_band, &job, err));
    cs_running_sum(job.band_start, bands);
    CS_TRY(cs_workers_run(workers, threads, bands, fill_band, &job, err));
done:
    cs_free(job.reaches);
    if (status != CS_OK)
        cs_pattern_free(out);
    return status;
}
