#include "backend/inverse_ops.h"
const cs_inverse_ops strict_inverse_ops = {0};
