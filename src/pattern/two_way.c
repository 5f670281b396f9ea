#include "pattern/two_way.h"

#include "base/alloc.h"

cs_status cs_two_way_finish(cs_two_way *pattern, cs_workers *workers, cs_error *err) {
    CS_CHECK(CS_NEW(pattern->source, cs_pattern_entries(&pattern->by_row), err));
    return cs_pattern_transpose(&pattern->by_row, &pattern->by_column, pattern->source, workers, err);
}

void cs_two_way_free(cs_two_way *pattern) {
    cs_pattern_free(&pattern->by_row);
    cs_pattern_free(&pattern->by_column);
    cs_free(pattern->source);
}
