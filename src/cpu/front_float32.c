/* The leaves of sparse QR for float32. */
#define REAL float
#define IS_COMPLEX 0
#define DTYPE CS_FLOAT32
#define KERNELS cs_front_float32
#include "cpu/front_template.h"
