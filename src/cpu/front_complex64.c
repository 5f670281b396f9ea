/* The leaves of sparse QR for complex64. */
#define REAL float
#define IS_COMPLEX 1
#define DTYPE CS_COMPLEX64
#define KERNELS cs_front_complex64
#include "cpu/front_template.h"
