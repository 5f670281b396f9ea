/* The conversion, deferred. */
#include "backend/convert.h"

#include "strict.h"

static const int64_t *reach_table(const int64_t *table, int64_t length) {
    return strict_reach(table, length * (int64_t)sizeof *table);
}

static int64_t format_size(int format) {
    static const int64_t others[] = {1, 1, 2, 1, 2, 4, 8, 2, 2};
    return format < CS_DTYPES ? cs_dtype_size((cs_dtype)format) : others[format - CS_DTYPES];
}

static cs_view reach_with_offsets(cs_view view, int64_t size, const int64_t *offsets, int64_t count) {
    int64_t least = offsets ? offsets[0] : 0, most = least;
    for (int64_t k = 0; offsets && k < count; k++) {
        least = cs_min(least, offsets[k]);
        most = cs_max(most, offsets[k]);
        if (offsets[k] % size)
            strict_breach("an offset is not aligned");
    }
    return strict_reach_span(view, size, least, most);
}

static cs_status run(cs_queue *cpu, void *record, cs_error *err) {
    cs_convert_args *args = record;
    const int64_t positions = cs_convert_positions(args);
    args->runs = reach_table(args->runs, positions + 1);
    const int64_t sources = args->runs && strict_sound() ? args->runs[positions] : positions;
    args->to_offsets = reach_table(args->to_offsets, positions);
    args->from_offsets = reach_table(args->from_offsets, sources);
    if (!strict_sound())
        return CS_OK;
    args->to = reach_with_offsets(args->to, cs_dtype_size(args->to.dtype), args->to_offsets, positions);
    args->from = reach_with_offsets(args->from, format_size(args->format), args->from_offsets, sources);
    args->weights = strict_reach_view(args->weights);
    return strict_sound() ? strict.cpu->convert(cpu, args, err) : CS_OK;
}

cs_status strict_convert(cs_queue *queue, const cs_convert_args *args, cs_error *err) {
    return strict_defer(queue, "convert", run, args, sizeof *args, err);
}
