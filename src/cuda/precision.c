/* The environment variables that make NVIDIA's libraries trade digits for speed, in the whole process. They
 * are set for a neural network's sake, and a solver must not heed them. */
#include <stdlib.h>
#include <string.h>

#include "cuda/common.h"

static bool is_set(const char *name) {
    const char *value = getenv(name);
    return value && *value && strcmp(value, "0") != 0;
}

cs_shortcuts cs_cuda_shortcuts(void) {
    const bool emulates_double = is_set("CUBLAS_EMULATE_DOUBLE_PRECISION");
    const bool tf32 = is_set("NVIDIA_TF32_OVERRIDE");
    return (cs_shortcuts){.any = tf32 || emulates_double || is_set("CUBLAS_EMULATE_SINGLE_PRECISION"),
                          .rough_single = tf32,
                          .rough_double =
                              emulates_double && is_set("CUBLAS_FIXEDPOINT_EMULATION_MANTISSA_BIT_COUNT")};
}
