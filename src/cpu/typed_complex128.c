/* The typed leaves of the sparse operations for complex128. */
#define REAL double
#define IS_COMPLEX 1
#define DTYPE CS_COMPLEX128
#define LEAVES cs_typed_complex128
#include "cpu/typed_template.h"
