/* The sparse operations in CUDA. */
#include "cuda/common.h"
#include "cuda/sparse_kernels.h"

static cs_status assemble(cs_queue *queue, const cs_assemble_args *args, cs_error *err) {
    return CS_CUDA(cs_launch_assemble, queue->stream, args);
}

static cs_status eliminate(cs_queue *queue, const cs_eliminate_args *args, cs_error *err) {
    CS_CHECK(CS_CUDA(cs_launch_factor_tiles, queue->stream, queue->multiprocessors, args));
    return CS_CUDA(cs_launch_update_strips, queue->stream, args);
}

static cs_status reflect(cs_queue *queue, const cs_reflect_args *args, cs_error *err) {
    return CS_CUDA(cs_launch_reflect, queue->stream, args);
}

static cs_status substitute(cs_queue *queue, const cs_substitute_args *args, cs_error *err) {
    return CS_CUDA(cs_launch_substitute, queue->stream, args);
}

const cs_sparse_ops cs_cuda_sparse_ops = {assemble, eliminate, reflect, substitute};
