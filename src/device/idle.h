/* A device's idle contexts. */
#ifndef CS_DEVICE_IDLE_H
#define CS_DEVICE_IDLE_H

#include "device/context.h"

/* Frees the idle contexts and the cached memory. */
void cs_device_trim(cs_device *device);

/* Lends a context to a thread that has entered the device, and takes it back. */
cs_status cs_device_lend(cs_device *device, cs_context **out, cs_error *err);
void cs_device_take_back(cs_device *device, cs_context *context);

#endif
