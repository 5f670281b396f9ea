/* The leaves of sparse QR for float64. */
#define REAL double
#define IS_COMPLEX 0
#define DTYPE CS_FLOAT64
#define KERNELS cs_front_float64
#include "cpu/front_template.h"
