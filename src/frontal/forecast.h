/* The model behind CS_ORDER_AUTO, in seconds. It describes a machine of 16 cores and a data-centre GPU, not
 * the one at hand, so that a pattern gets the same order everywhere. */
#ifndef CS_FRONTAL_FORECAST_H
#define CS_FRONTAL_FORECAST_H

#include "frontal/etree.h"
#include "ordering/structure.h"

double cs_minimum_degree_seconds(cs_structure structure);
double cs_dissection_seconds(cs_structure structure);
cs_status cs_factor_seconds(cs_structure structure, const cs_elimination *plan, double *seconds,
                            cs_error *err);

#endif
