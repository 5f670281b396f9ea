/* survey.h on the host's threads. */
#include "backend/survey.h"

#include <stdatomic.h>

#include "base/ranges.h"
#include "cpu/cpu.h"

typedef struct {
    const cs_survey_args *args;
    _Atomic int64_t unsymmetric, unhermitian, unpaired, zero, not_positive;
} surveyor;

static void lower_to(_Atomic int64_t *first, int64_t place) {
    int64_t seen = *first;
    while (place < seen && !atomic_compare_exchange_weak(first, &seen, place))
        continue;
}

static cs_status measure_rows(void *arg, int64_t first, int64_t last, cs_error *err) {
    surveyor *self = arg;
    cs_survey own = CS_EMPTY_SURVEY;
    for (int64_t row = first; row < last; row++)
        cs_survey_measure(self->args, row, &own);
    lower_to(&self->zero, own.zero);
    lower_to(&self->not_positive, own.not_positive);
    return CS_OK;
}

static cs_status compare_rows(void *arg, int64_t first, int64_t last, cs_error *err) {
    surveyor *self = arg;
    cs_survey own = CS_EMPTY_SURVEY;
    for (int64_t row = first; row < last; row++) {
        if (cs_max(self->unsymmetric, self->unhermitian) < self->args->start[row])
            break;
        cs_survey_compare(self->args, row, &own);
        lower_to(&self->unsymmetric, own.unsymmetric);
        lower_to(&self->unhermitian, own.unhermitian);
    }
    self->unpaired += own.unpaired;
    return CS_OK;
}

cs_status cs_cpu_survey(cs_queue *queue, const cs_survey_args *args, cs_error *err) {
    surveyor self = {args, CS_SURVEY_NONE, CS_SURVEY_NONE, 0, CS_SURVEY_NONE, CS_SURVEY_NONE};
    const int64_t grain = cs_grain(args->rows, args->start[args->rows]);
    CS_CHECK(cs_for_ranges(queue->workers, args->rows, grain, measure_rows, &self, err));
    CS_CHECK(cs_for_ranges(queue->workers, args->rows, grain, compare_rows, &self, err));
    *args->found =
        (cs_survey){self.unsymmetric, self.unhermitian, self.unpaired, self.zero, self.not_positive};
    return CS_OK;
}
