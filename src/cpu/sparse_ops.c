/* The sparse operations on the CPU: each shares its tasks out among the workers. */
#include "backend/sparse_math.h"
#include "cpu/cpu.h"
#include "cpu/front_kernels.h"
#include "cpu/share.h"

static const cs_front_kernels *const kernels[CS_FLOATING_DTYPES] = {
    &cs_front_float32, &cs_front_float64, &cs_front_complex64, &cs_front_complex128};

/* Arithmetic that takes as long as streaming one element. */
enum { PRODUCTS_PER_ELEMENT = 8 };

/* The last of `count` records, `size` bytes apart, whose key is at most `wanted`. */
static int64_t find_owner(const int64_t *key, size_t size, int64_t count, int64_t wanted) {
    int64_t low = 0;
    while (count > 1) {
        const int64_t half = count / 2;
        low += key[(size_t)(low + half) * (size / sizeof *key)] <= wanted ? half : 0;
        count -= half;
    }
    return low;
}

static void hand_on_bands(const void *record, int64_t item, int64_t first, int64_t last) {
    const cs_assemble_args *args = record;
    const cs_front *child = args->tables.fronts + args->children.first;
    child += find_owner(&child->first_band, sizeof *child, args->children.count, first);
    for (int64_t band = first; band < last; band++) {
        while ((band - child->first_band) * CS_BAND >= cs_front_rank(child))
            child++;
        kernels[args->dtype]->hand_on(args, item, child, (int32_t)(band - child->first_band));
    }
}

static void place_entries(const void *record, int64_t item, int64_t first, int64_t last) {
    const cs_assemble_args *args = record;
    kernels[args->dtype]->place(args, item, args->entries.first + first, args->entries.first + last);
}

static cs_status assemble(cs_queue *queue, const cs_assemble_args *args, cs_error *err) {
    CS_CHECK(cs_share_out(queue, hand_on_bands, args, args->items, args->bands, args->below.stride / 2, err));
    return cs_share_out(queue, place_entries, args, args->items, args->entries.count, args->entries.count,
                        err);
}

static void factor_tiles(const void *record, int64_t item, int64_t first, int64_t last) {
    const cs_eliminate_args *args = record;
    for (int64_t k = first; k < last; k++)
        kernels[args->dtype]->factor(args, item, &args->tables.tiles[args->tiles.first + k]);
}

static void update_strips(const void *record, int64_t item, int64_t first, int64_t last) {
    const cs_eliminate_args *args = record;
    const cs_tile *tile = args->tables.tiles + args->tiles.first;
    tile += find_owner(&tile->first_strip, sizeof *tile, args->tiles.count, first);
    for (int64_t strip = first; strip < last; strip++) {
        while ((strip - tile->first_strip) * CS_STRIP >= tile->trailing)
            tile++;
        kernels[args->dtype]->update(args, item, tile, (int32_t)(strip - tile->first_strip));
    }
}

static void finish_tiles(const void *record, int64_t item, int64_t first, int64_t last) {
    const cs_eliminate_args *args = record;
    for (int64_t k = first; k < last; k++) {
        const cs_tile *tile = &args->tables.tiles[args->tiles.first + k];
        kernels[args->dtype]->factor(args, item, tile);
        for (int32_t strip = 0; strip < cs_ceil_div(tile->trailing, CS_STRIP); strip++)
            kernels[args->dtype]->update(args, item, tile, strip);
    }
}

static cs_status eliminate(cs_queue *queue, const cs_eliminate_args *args, cs_error *err) {
    const int64_t cost = args->products / PRODUCTS_PER_ELEMENT * (cs_dtype_is_complex(args->dtype) ? 4 : 1);
    const int64_t tiles = args->tiles.count;
    /* Narrow tiles are finished while they are in the cache. Wide ones have strips to share out. */
    if (args->strips <= 2 * tiles)
        return cs_share_out(queue, finish_tiles, args, args->items, tiles, 2 * cost, err);
    CS_CHECK(cs_share_out(queue, factor_tiles, args, args->items, tiles, cost / args->strips * tiles, err));
    return cs_share_out(queue, update_strips, args, args->items, args->strips, cost, err);
}

static void reflect_tiles(const void *record, int64_t vector, int64_t first, int64_t last) {
    const cs_reflect_args *args = record;
    for (int64_t k = first; k < last; k++)
        kernels[args->dtype]->reflect(args, vector, &args->tables.tiles[args->tiles.first + k]);
}

static cs_status reflect(cs_queue *queue, const cs_reflect_args *args, cs_error *err) {
    return cs_share_out(queue, reflect_tiles, args, args->items * args->each, args->tiles.count,
                        args->elements, err);
}

static void substitute_fronts(const void *record, int64_t vector, int64_t first, int64_t last) {
    const cs_substitute_args *args = record;
    for (int64_t k = first; k < last; k++)
        kernels[args->dtype]->substitute(args, vector, &args->tables.fronts[args->fronts.first + k]);
}

static cs_status substitute(cs_queue *queue, const cs_substitute_args *args, cs_error *err) {
    return cs_share_out(queue, substitute_fronts, args, args->items * args->each, args->fronts.count,
                        args->elements, err);
}

const cs_sparse_ops cs_cpu_sparse_ops = {assemble, eliminate, reflect, substitute};
