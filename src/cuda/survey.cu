/* The kernels behind survey.h. A thread takes a row. */
#include "backend/survey.h"
#include "cuda/launch.cuh"

namespace {

/* Where nearly every row has a finding, the look spares most of them the atomic operation. */
__device__ void lower_to(int64_t *first, int64_t place) {
    if (place < *(volatile int64_t *)first)
        atomicMin((long long *)first, (long long)place);
}

template <bool COMPARES> __global__ void survey_kernel(cs_survey_args args) {
    cs_survey own = CS_EMPTY_SURVEY;
    for (int64_t row = cs_thread_index(); row < args.rows; row += cs_thread_count()) {
        if (COMPARES)
            cs_survey_compare(&args, row, &own);
        else
            cs_survey_measure(&args, row, &own);
    }
    lower_to(&args.found->unsymmetric, own.unsymmetric);
    lower_to(&args.found->unhermitian, own.unhermitian);
    lower_to(&args.found->zero, own.zero);
    lower_to(&args.found->not_positive, own.not_positive);
    if (own.unpaired)
        atomicAdd((unsigned long long *)&args.found->unpaired, (unsigned long long)own.unpaired);
}

} // namespace

cs_status cs_cuda_survey(cs_queue *queue, const cs_survey_args *args, cs_error *err) {
    const int64_t blocks = cs_blocks_for(args->rows);
    CS_CHECK(cs_launch(queue, "the survey of rows", survey_kernel<false>, blocks, CS_BLOCK, 0, err, *args));
    return cs_launch(queue, "the survey of symmetry", survey_kernel<true>, blocks, CS_BLOCK, 0, err, *args);
}
