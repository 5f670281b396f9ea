#include "backend/small_ops.h"
const cs_small_ops strict_small_ops = {0};
