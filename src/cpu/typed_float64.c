/* The typed leaves of the sparse operations for float64. */
#define REAL double
#define IS_COMPLEX 0
#define DTYPE CS_FLOAT64
#define LEAVES cs_typed_float64
#include "cpu/typed_template.h"
