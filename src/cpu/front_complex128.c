/* The leaves of sparse QR for complex128. */
#define REAL double
#define IS_COMPLEX 1
#define DTYPE CS_COMPLEX128
#define KERNELS cs_front_complex128
#include "cpu/front_template.h"
