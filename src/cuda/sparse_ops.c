/* The sparse operations in CUDA. */
#include "cuda/common.h"
#include "cuda/sparse_kernels.h"

static cs_status assemble(cs_queue *queue, const cs_assemble_args *args, cs_error *err) {
    return CS_CUDA(cs_launch_assemble, queue->stream, args);
}

static cs_status eliminate(cs_queue *queue, const cs_eliminate_args *args, cs_error *err) {
    CS_CHECK(CS_CUDA(cs_launch_factor_tiles, queue->stream, args));
    return CS_CUDA(cs_launch_update_strips, queue->stream, args);
}

static cs_status reflect(cs_queue *queue, const cs_reflect_args *args, cs_error *err) {
    return CS_CUDA(cs_launch_reflect, queue->stream, args);
}

static cs_status substitute(cs_queue *queue, const cs_substitute_args *args, cs_error *err) {
    return CS_CUDA(cs_launch_substitute, queue->stream, args);
}

static cs_status lines(cs_queue *queue, const cs_line_args *args, cs_error *err) {
    return CS_CUDA(cs_launch_lines, queue->stream, args);
}

static cs_status move(cs_queue *queue, const cs_move_args *args, cs_error *err) {
    return CS_CUDA(cs_launch_move, queue->stream, args);
}

static cs_status norms(cs_queue *queue, const cs_norms_args *args, cs_error *err) {
    return CS_CUDA(cs_launch_norms, queue->stream, args);
}

const cs_sparse_ops cs_cuda_sparse_ops = {assemble, eliminate, reflect, substitute, lines, move, norms};
