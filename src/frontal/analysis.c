#include "frontal/analysis.h"

#include "base/alloc.h"

void cs_analysis_destroy(cs_analysis *analysis) {
    if (!analysis)
        return;
    cs_two_way_free(&analysis->pattern);
    cs_pattern_free(&analysis->starters);
    cs_pattern_free(&analysis->graph);
    cs_free(analysis->elimination_order);
    cs_free(analysis->order);
    cs_free(analysis->position);
    cs_free(analysis->row_order);
    cs_free(analysis->row_position);
    cs_free(analysis->nodes);
    cs_free(analysis);
}
