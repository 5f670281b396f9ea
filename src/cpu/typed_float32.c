/* The typed leaves of the sparse operations for float32. */
#define REAL float
#define IS_COMPLEX 0
#define DTYPE CS_FLOAT32
#define LEAVES cs_typed_float32
#include "cpu/typed_template.h"
