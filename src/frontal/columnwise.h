/* The analysis for QR: the fronts of the graph of AᵀA, which orders the columns alone. */
#ifndef CS_FRONTAL_COLUMNWISE_H
#define CS_FRONTAL_COLUMNWISE_H

#include "frontal/analysis.h"

/* Copies the pattern, which must be valid. `given` is read for CS_ORDER_GIVEN only. An analysis with
 * singletons, which a positive `long_row` allows (singletons.h), has no damped plan. */
cs_status cs_qr_analysis_create(const cs_pattern *pattern, cs_order_method method, const int32_t *given,
                                int32_t long_row, cs_workers *workers, cs_analysis **out, cs_error *err);

#endif
