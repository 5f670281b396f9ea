/* The backend on the host's LAPACK and BLAS. Its operations end before they return. */
#ifndef CS_CPU_CPU_H
#define CS_CPU_CPU_H

#include "backend/backend.h"
#include "base/workers.h"

struct cs_queue {
    cs_workers *workers;
};

extern const cs_plugin cs_cpu_plugin;
extern const cs_dense_ops cs_cpu_dense_ops;
extern const cs_blocked_ops cs_cpu_blocked_ops;
extern const struct cs_vector_ops cs_cpu_vector_ops;
extern const struct cs_sweep_ops cs_cpu_sweep_ops;
extern const struct cs_qr_ops cs_cpu_qr_ops;
extern const struct cs_square_ops cs_cpu_square_ops;
extern const struct cs_small_ops cs_cpu_small_ops;
extern const struct cs_cholesky_ops cs_cpu_cholesky_ops;
extern const struct cs_householder_ops cs_cpu_householder_ops;
extern const struct cs_inverse_ops cs_cpu_inverse_ops;

cs_status cs_cpu_survey(cs_queue *queue, const struct cs_survey_args *args, cs_error *err);

#endif
