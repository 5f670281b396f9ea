/* Keeps an interpreter's other threads out of the vendor libraries while it exits.
 *
 * A daemon thread still inside CUDA or LAPACK when their exit handlers run would crash the process. So all
 * such work passes through a gate, which the exiting thread closes and then waits to see empty. */
#ifndef CS_DEVICE_GATE_H
#define CS_DEVICE_GATE_H

#include <stdbool.h>

#include "base/status.h"

typedef struct cs_gate cs_gate;

cs_status cs_gate_create(cs_gate **out, cs_error *err);
cs_gate *cs_gate_retain(cs_gate *gate);
void cs_gate_release(cs_gate *gate);

/* CS_CANCELLED once another thread has closed the gate. */
cs_status cs_gate_enter(cs_gate *gate, cs_error *err);
void cs_gate_leave(cs_gate *gate);
/* Whether another thread has closed the gate and is waiting for this one to leave. */
bool cs_gate_evicts(cs_gate *gate);

/* Returns when no thread is inside. The closing thread may still pass, so later exit handlers can solve. */
void cs_gate_close(cs_gate *gate);

#endif
