/* The sparse operations on the CPU. */
#include "device/sparse_ops.h"
#include "cpu/cpu.h"

const cs_sparse_ops cs_cpu_sparse_ops = {0};
