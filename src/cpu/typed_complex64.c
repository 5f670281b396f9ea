/* The typed leaves of the sparse operations for complex64. */
#define REAL float
#define IS_COMPLEX 1
#define DTYPE CS_COMPLEX64
#define LEAVES cs_typed_complex64
#include "cpu/typed_template.h"
