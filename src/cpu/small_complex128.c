/* The fused operation on small systems for complex128. */
#define REAL double
#define IS_COMPLEX 1
#define DTYPE CS_COMPLEX128
#define LEAF cs_small_complex128
#include "cpu/small_template.h"
