/* The sparse operations, deferred. */
#include "strict.h"

const cs_sparse_ops strict_sparse_ops = {0};
