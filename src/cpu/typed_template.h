/* The body of typed.h, compiled once for each dtype by a file that defines REAL, IS_COMPLEX, DTYPE and
 * LEAVES. */
#include "cpu/inverse_template.h"
#include "cpu/qr_template.h"
#include "cpu/square_template.h"
#include "cpu/sweep_template.h"
#include "cpu/typed.h"

const cs_leaves LEAVES = {sweep_one, sweep_many, factor, reflect, make_tile, divide, invert_tile};
