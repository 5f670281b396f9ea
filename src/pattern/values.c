#include "pattern/values.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#include "base/ranges.h"

/* Comparing goes several times as fast as the work that a piece is sized for. */
enum { SCANNED_ENTRIES = 4 * CS_PIECE_ENTRIES };

typedef struct {
    char *to;
    const char *from;
    int64_t available, size;
    const int64_t *source;
} gathering;

static cs_status gather_range(void *arg, int64_t first, int64_t last, cs_error *err) {
    const gathering job = *(const gathering *)arg;
    if (!job.source) {
        memcpy(job.to + first * job.size, job.from + first * job.size, (size_t)((last - first) * job.size));
        return CS_OK;
    }
    for (int64_t k = first; k < last; k++) {
        const int64_t source = job.source[k];
        if ((uint64_t)source >= (uint64_t)job.available)
            return CS_FAIL(err, CS_BAD_VALUE, "there is no value %" PRId64 " among %" PRId64, source,
                           job.available);
        /* A constant size makes the commonest copy a single move. */
        if (job.size == 8)
            memcpy(job.to + k * 8, job.from + source * 8, 8);
        else
            memcpy(job.to + k * job.size, job.from + source * job.size, (size_t)job.size);
    }
    return CS_OK;
}

cs_status cs_gather(void *to, int64_t count, const void *from, int64_t available, int64_t size,
                    const int64_t *source, cs_workers *workers, cs_error *err) {
    if (!source && count > available)
        return CS_FAIL(err, CS_BAD_VALUE, "%" PRId64 " values are needed, but there are %" PRId64, count,
                       available);
    gathering job = {to, from, available, size, source};
    return cs_for_ranges(workers, count, CS_PIECE_ENTRIES, gather_range, &job, err);
}

typedef struct {
    cs_index_array narrower, wider;
    atomic_bool differ;
} comparison;

static cs_status compare_range(void *arg, int64_t first, int64_t last, cs_error *err) {
    comparison *job = arg;
    int64_t differences = 0;
    if (job->narrower.dtype == job->wider.dtype) {
        const int64_t size = cs_dtype_size(job->wider.dtype);
        differences = memcmp((const char *)job->narrower.data + first * size,
                             (const char *)job->wider.data + first * size, (size_t)((last - first) * size));
    } else {
        const int32_t *narrower = job->narrower.data;
        const int64_t *wider = job->wider.data;
        for (int64_t k = first; k < last; k++)
            differences |= narrower[k] ^ wider[k];
    }
    if (differences)
        job->differ = true;
    return CS_OK;
}

cs_status cs_equal_indices(cs_index_array first, cs_index_array second, cs_workers *workers, bool *equal,
                           cs_error *err) {
    const bool swapped = first.dtype == CS_INT64;
    comparison job = {swapped ? second : first, swapped ? first : second, first.length != second.length};
    CS_CHECK(
        cs_for_ranges(workers, job.differ ? 0 : first.length, SCANNED_ENTRIES, compare_range, &job, err));
    *equal = !job.differ;
    return CS_OK;
}

typedef struct {
    const void *parts;
    bool single;
    atomic_bool unbounded;
} inspection;

/* One more than a full exponent carries into the sign. */
static cs_status inspect_range(void *arg, int64_t first, int64_t last, cs_error *err) {
    inspection *job = arg;
    const uint32_t *singles = job->parts;
    const uint64_t *doubles = job->parts;
    uint32_t of_singles = 0;
    uint64_t of_doubles = 0;
    for (int64_t k = job->single ? first : last; k < last; k++)
        of_singles |= (singles[k] & UINT32_C(0xff) << 23) + (UINT32_C(1) << 23);
    for (int64_t k = job->single ? last : first; k < last; k++)
        of_doubles |= (doubles[k] & UINT64_C(0x7ff) << 52) + (UINT64_C(1) << 52);
    if (of_singles >> 31 || of_doubles >> 63)
        job->unbounded = true;
    return CS_OK;
}

cs_status cs_all_finite(const void *values, cs_dtype dtype, int64_t count, cs_workers *workers, bool *finite,
                        cs_error *err) {
    inspection job = {values, cs_dtype_is_single(dtype), false};
    CS_CHECK(cs_for_ranges(workers, cs_dtype_is_complex(dtype) ? 2 * count : count, SCANNED_ENTRIES,
                           inspect_range, &job, err));
    *finite = !job.unbounded;
    return CS_OK;
}
