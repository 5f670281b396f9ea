#include "pattern/two_way.h"

#include <string.h>

#include "base/alloc.h"
#include "base/ranges.h"

static int32_t longest_line(const cs_pattern *pattern) {
    int64_t longest = 0;
    for (int32_t line = 0; line < pattern->rows; line++)
        longest = cs_max(longest, cs_pattern_length(pattern, line));
    return (int32_t)longest;
}

cs_status cs_two_way_finish(cs_two_way *pattern, cs_workers *workers, cs_error *err) {
    CS_CHECK(CS_NEW(pattern->source, cs_pattern_entries(&pattern->by_row), err));
    CS_CHECK(cs_pattern_transpose(&pattern->by_row, &pattern->by_column, pattern->source, workers, err));
    pattern->longest_row = longest_line(&pattern->by_row);
    pattern->longest_column = longest_line(&pattern->by_column);
    return CS_OK;
}

typedef struct {
    const cs_pattern *from, *to;
} copy_job;

static cs_status copy_rows(void *arg, int64_t first, int64_t last, cs_error *err) {
    const copy_job *job = arg;
    const int64_t *start = job->from->start;
    memcpy(job->to->start + first + 1, start + first + 1, (size_t)(last - first) * sizeof *start);
    if (start[last] > start[first])
        memcpy(job->to->index + start[first], job->from->index + start[first],
               (size_t)(start[last] - start[first]) * sizeof *job->to->index);
    return CS_OK;
}

cs_status cs_two_way_copy(const cs_pattern *pattern, cs_two_way *out, cs_workers *workers, cs_error *err) {
    const int64_t entries = cs_pattern_entries(pattern);
    CS_CHECK(cs_pattern_create(&out->by_row, pattern->rows, pattern->cols, entries, err));
    out->by_row.start[0] = 0;
    CS_CHECK(cs_for_ranges(workers, pattern->rows, 4 * cs_grain(pattern->rows, entries), copy_rows,
                           &(copy_job){pattern, &out->by_row}, err));
    return cs_two_way_finish(out, workers, err);
}

void cs_two_way_free(cs_two_way *pattern) {
    cs_pattern_free(&pattern->by_row);
    cs_pattern_free(&pattern->by_column);
    cs_free(pattern->source);
}
