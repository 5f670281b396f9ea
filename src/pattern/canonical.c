/* Checks, sorts and merges the indices of a sparse matrix. Input that needs only the check is read once, on
 * all threads. */
#include "pattern/canonical.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#include "base/alloc.h"
#include "base/ranges.h"
#include "base/sort.h"

static inline int64_t index_at(const cs_index_array *array, int64_t k) {
    return array->dtype == CS_INT32 ? ((const int32_t *)array->data)[k] : ((const int64_t *)array->data)[k];
}

typedef struct {
    const cs_raw_pattern *raw;
    cs_pattern *copy;
    const char *inner_name;
    atomic_bool unsorted, repeated;
} intake;

static cs_status copy_offsets(void *arg, int64_t first, int64_t last, cs_error *err) {
    (void)err;
    const intake *job = arg;
    const cs_index_array offsets = job->raw->outer;
    for (int64_t i = first; i < last; i++)
        job->copy->start[i] = index_at(&offsets, i);
    return CS_OK;
}

static cs_status check_offsets(void *arg, int64_t first, int64_t last, cs_error *err) {
    const int64_t *start = ((const intake *)arg)->copy->start;
    for (int64_t i = first; i < last; i++)
        if (start[i + 1] < start[i])
            return CS_FAIL(err, CS_BAD_VALUE,
                           "indptr decreases from %" PRId64 " to %" PRId64 " at position %" PRId64, start[i],
                           start[i + 1], i + 1);
    return CS_OK;
}

static cs_status copy_indices(cs_index_array from, int32_t *to, int64_t first, int64_t last, int32_t bound,
                              const char *name, cs_error *err) {
    for (int64_t k = first; k < last; k++) {
        const int64_t index = index_at(&from, k);
        if ((uint64_t)index >= (uint64_t)bound)
            return CS_FAIL(err, CS_BAD_VALUE,
                           "%s index %" PRId64 " of stored entry %" PRId64 " is %s: the matrix has %d %ss",
                           name, index, k, index < 0 ? "negative" : "out of range", bound, name);
        to[k] = (int32_t)index;
    }
    return CS_OK;
}

static void note_order(intake *job, int64_t first, int64_t last) {
    const cs_pattern copy = *job->copy;
    bool unsorted = false, repeated = false;
    for (int64_t row = first; row < last; row++)
        for (int64_t k = copy.start[row] + 1; k < copy.start[row + 1]; k++) {
            unsorted |= copy.index[k] < copy.index[k - 1];
            repeated |= copy.index[k] == copy.index[k - 1];
        }
    if (unsorted)
        atomic_store(&job->unsorted, true);
    if (repeated)
        atomic_store(&job->repeated, true);
}

static cs_status copy_rows(void *arg, int64_t first, int64_t last, cs_error *err) {
    intake *job = arg;
    const cs_pattern *copy = job->copy;
    CS_CHECK(copy_indices(job->raw->inner, copy->index, copy->start[first], copy->start[last], copy->cols,
                          job->inner_name, err));
    note_order(job, first, last);
    return CS_OK;
}

/* Threads find faults in any order, so one thread looks again for the first. */
static cs_status run_check(cs_workers *workers, int64_t count, int64_t grain, cs_range_task check,
                           intake *job, cs_error *err) {
    const cs_status status = cs_for_ranges(workers, count, grain, check, job, err);
    if (status == CS_BAD_VALUE)
        check(job, 0, count, err);
    return status;
}

static cs_status take_compressed(intake *job, const char *outer_name, cs_workers *workers, cs_error *err) {
    const cs_raw_pattern *raw = job->raw;
    const int64_t rows = job->copy->rows, *start = job->copy->start;
    if (raw->outer.length != rows + 1)
        return CS_FAIL(err, CS_BAD_VALUE, "indptr has length %" PRId64 ", but %" PRId64 " %ss need %" PRId64,
                       raw->outer.length, rows, outer_name, rows + 1);
    CS_CHECK(cs_for_ranges(workers, rows + 1, CS_PIECE_ENTRIES, copy_offsets, job, err));
    if (start[0] != 0)
        return CS_FAIL(err, CS_BAD_VALUE, "indptr starts at %" PRId64 ", not at 0", start[0]);
    CS_CHECK(run_check(workers, rows, CS_PIECE_ENTRIES, check_offsets, job, err));
    if (start[rows] > raw->inner.length)
        return CS_FAIL(err, CS_BAD_VALUE, "indptr ends at %" PRId64 ", past the %" PRId64 " stored entries",
                       start[rows], raw->inner.length);
    return run_check(workers, rows, cs_grain(rows, start[rows]), copy_rows, job, err);
}

/* Transposing sorts. */
static cs_status take_columns(intake *job, cs_canonical *out, cs_workers *workers, cs_error *err) {
    cs_pattern by_column = {0}, by_row = {0};
    cs_status status;

    CS_TRY(cs_pattern_create(&by_column, out->pattern.cols, out->pattern.rows, job->raw->inner.length, err));
    job->copy = &by_column;
    job->inner_name = "row";
    CS_TRY(take_compressed(job, "column", workers, err));
    CS_TRY(cs_pattern_transpose(&by_column, &by_row, out->source, workers, err));
    memcpy(out->pattern.start, by_row.start, ((size_t)by_row.rows + 1) * sizeof *by_row.start);
    memcpy(out->pattern.index, by_row.index, (size_t)cs_pattern_entries(&by_row) * sizeof *by_row.index);
done:
    job->copy = NULL;
    cs_pattern_free(&by_column);
    cs_pattern_free(&by_row);
    return status;
}

static cs_status take_coordinates(intake *job, cs_canonical *out, cs_workers *workers, cs_error *err) {
    const cs_raw_pattern *raw = job->raw;
    const cs_pattern to = out->pattern;
    const int64_t stored = raw->inner.length;
    if (raw->outer.length != stored)
        return CS_FAIL(err, CS_BAD_VALUE, "there are %" PRId64 " row indices but %" PRId64 " column indices",
                       raw->outer.length, stored);
    int32_t *rows;
    cs_status status = CS_OK;

    CS_CHECK(CS_NEW(rows, cs_size_mul(stored, 2), err));
    int32_t *cols = rows + stored;
    memset(to.start, 0, ((size_t)to.rows + 1) * sizeof *to.start);
    for (int64_t first = 0; first < stored; first += CS_PIECE_ENTRIES) {
        const int64_t last = cs_min(first + CS_PIECE_ENTRIES, stored);
        CS_TRY(cs_workers_poll(workers, err));
        CS_TRY(copy_indices(raw->outer, rows, first, last, to.rows, "row", err));
        CS_TRY(copy_indices(raw->inner, cols, first, last, to.cols, "column", err));
        for (int64_t k = first; k < last; k++)
            to.start[rows[k] + 1]++;
    }
    cs_running_sum(to.start + 1, to.rows);
    for (int64_t k = 0; k < stored; k++) {
        if (k % CS_PIECE_ENTRIES == 0)
            CS_TRY(cs_workers_poll(workers, err));
        const int64_t slot = to.start[rows[k] + 1]++;
        to.index[slot] = cols[k];
        out->source[slot] = k;
    }
    note_order(job, 0, to.rows);
done:
    cs_free(rows);
    return status;
}

/* A key holds the column above the entry's place in its row, so that duplicates keep their order. */
static cs_status sort_rows(void *arg, int64_t first, int64_t last, cs_error *err) {
    const cs_canonical *out = arg;
    const int64_t *start = out->pattern.start;
    int64_t longest = 0, *keys;
    for (int64_t row = first; row < last; row++)
        longest = cs_max(longest, start[row + 1] - start[row]);
    if (longest > UINT32_MAX)
        return CS_FAIL(err, CS_BAD_VALUE, "a row has %" PRId64 " stored entries: sum its duplicates first",
                       longest);
    CS_CHECK(CS_NEW(keys, 2 * longest, err));
    int64_t *spare = keys + longest;
    for (int64_t row = first; row < last; row++) {
        int32_t *index = out->pattern.index + start[row];
        int64_t *source = out->source + start[row];
        const int64_t length = start[row + 1] - start[row];
        for (int64_t k = 0; k < length; k++)
            keys[k] = (int64_t)index[k] << 32 | k;
        cs_sort(keys, spare, length);
        for (int64_t k = 0; k < length; k++)
            spare[k] = out->moved ? source[k] : start[row] + k;
        for (int64_t k = 0; k < length; k++) {
            index[k] = (int32_t)(keys[k] >> 32);
            source[k] = spare[keys[k] & UINT32_MAX];
        }
    }
    cs_free(keys);
    return CS_OK;
}

static cs_status find_repeats(void *arg, int64_t first, int64_t last, cs_error *err) {
    (void)err;
    note_order(arg, first, last);
    return CS_OK;
}

static void merge_duplicates(cs_canonical *out) {
    const cs_pattern pattern = out->pattern;
    int64_t kept = 0, k = 0;
    for (int32_t row = 0; row < pattern.rows; row++) {
        for (int32_t previous = -1; k < pattern.start[row + 1]; k++)
            if (pattern.index[k] != previous) {
                previous = pattern.index[kept] = pattern.index[k];
                out->first[kept++] = k;
            }
        pattern.start[row + 1] = kept;
    }
}

cs_status cs_canonicalize(const cs_raw_pattern *raw, cs_canonical *out, cs_workers *workers, cs_error *err) {
    intake job = {.raw = raw, .copy = &out->pattern, .inner_name = "column"};
    switch (raw->layout) {
    case CS_LAYOUT_CSR: CS_CHECK(take_compressed(&job, "row", workers, err)); break;
    case CS_LAYOUT_CSC: CS_CHECK(take_columns(&job, out, workers, err)); break;
    case CS_LAYOUT_COO: CS_CHECK(take_coordinates(&job, out, workers, err)); break;
    }
    out->stored = cs_pattern_entries(&out->pattern);
    out->moved = raw->layout != CS_LAYOUT_CSR;
    out->ordered = raw->layout != CS_LAYOUT_COO && !job.unsorted && !job.repeated;
    if (job.unsorted) {
        const int64_t rows = out->pattern.rows, grain = cs_grain(rows, out->stored);
        if (raw->layout != CS_LAYOUT_CSC)
            CS_CHECK(cs_for_ranges(workers, rows, grain, sort_rows, out, err));
        out->moved = true;
        job.copy = &out->pattern;
        CS_CHECK(cs_for_ranges(workers, rows, grain, find_repeats, &job, err));
    }
    out->merged = job.repeated;
    if (out->merged)
        merge_duplicates(out);
    return CS_OK;
}
