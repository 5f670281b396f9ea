/* Thresholds under study. A build with -DCS_TUNING reads each from the environment, as CS_TUNE_<name>, so
 * that one process can time many settings. Any other build uses the value given. */
#ifndef CS_BASE_TUNE_H
#define CS_BASE_TUNE_H

#include <stdint.h>

#ifdef CS_TUNING
#include <stdlib.h>
#define CS_TUNE(name, value) \
    (getenv("CS_TUNE_" name) ? (int64_t)strtoll(getenv("CS_TUNE_" name), NULL, 10) : (int64_t)(value))
#else
#define CS_TUNE(name, value) ((int64_t)(value))
#endif

#endif
