/* The fused operation on small systems for float32. */
#define REAL float
#define IS_COMPLEX 0
#define DTYPE CS_FLOAT32
#define LEAF cs_small_float32
#include "cpu/small_template.h"
