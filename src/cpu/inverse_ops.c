/* The operations of backend/inverse_ops.h on the CPU. */
#include "backend/inverse_ops.h"
#include "cpu/typed.h"

static cs_status invert(cs_queue *queue, const cs_inverse_args *args, cs_error *err) {
    const cs_wave_work work = {.wave = args->wave,
                               .items = args->items,
                               .weight = cs_dtype_is_complex(args->dtype) ? 4 : 1,
                               .run = cs_leaves_of(args->dtype)->invert_tile,
                               .args = args,
                               .in_postorder = true};
    return cs_run_wave(queue, &work, err);
}

static void read_bands(const void *record, int64_t item, int64_t first, int64_t last) {
    const cs_diagonal_args *args = record;
    for (const cs_band *band = args->bands + first; band < args->bands + last; band++)
        for (int row = 0; row < cs_band_height(band->pivots, band->left); row++)
            cs_read_diagonal(args, item, band, row);
}

static cs_status diagonal(cs_queue *queue, const cs_diagonal_args *args, cs_error *err) {
    return cs_share_out(queue, read_bands, args, args->items, args->band_count, args->band_count * CS_BAND,
                        err);
}

const cs_inverse_ops cs_cpu_inverse_ops = {invert, diagonal};
