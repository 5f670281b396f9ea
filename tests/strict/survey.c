/* The survey, deferred. */
#include "backend/survey.h"

#include "strict.h"

static cs_status run(cs_queue *cpu, void *record, cs_error *err) {
    cs_survey_args *args = record;
    REACH_ARRAY(args->start, args->rows + 1);
    const int64_t entries = strict_sound() ? args->start[args->rows] : 0;
    REACH_ARRAY(args->index, entries);
    REACH_ARRAY(args->values, entries * args->value_bytes);
    REACH_ARRAY(args->roots, args->rows);
    REACH_ARRAY(args->found, 1);
    return strict_sound() ? strict.cpu->survey(cpu, args, err) : CS_OK;
}

cs_status strict_survey(cs_queue *queue, const cs_survey_args *args, cs_error *err) {
    return strict_defer(queue, "survey", run, args, sizeof *args, err);
}
