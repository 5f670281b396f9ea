/* The fused operation on small systems for float64. */
#define REAL double
#define IS_COMPLEX 0
#define DTYPE CS_FLOAT64
#define LEAF cs_small_float64
#include "cpu/small_template.h"
