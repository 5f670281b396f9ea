/* The fused operation on small systems for complex64. */
#define REAL float
#define IS_COMPLEX 1
#define DTYPE CS_COMPLEX64
#define LEAF cs_small_complex64
#include "cpu/small_template.h"
