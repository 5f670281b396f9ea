#include "backend/householder_ops.h"
const cs_householder_ops strict_householder_ops = {0};
