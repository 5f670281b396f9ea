/* The strict backend: the CPU backend's arithmetic, with all that makes a GPU unforgiving.
 *
 * Device addresses fault when the host touches them, and are checked against their allocation. Fresh memory
 * holds NaN. Work runs only when it is waited for, in a seeded order among those that the events allow. Any
 * call can be made to fail. A breach of the contract is recorded, and fails the test that made it. */
#ifndef STRICT_H
#define STRICT_H

#include "backend/qr_ops.h"
#include "backend/square_ops.h"
#include "backend/vendor.h"
#include "base/workers.h"

enum { STRICT_DEVICES = 2, STRICT_LOG_BYTES = 1 << 16 };

typedef struct {
    const cs_backend *cpu;
    uint64_t seed;
    int64_t capacity;   /* of each device */
    int64_t countdown;  /* the call that brings it to 0 fails */
    int64_t generation; /* a reset raises it */
    int64_t blocks, queues, events, handles;
    int64_t bytes, peak_bytes, uploaded, downloaded, factored;
    int64_t launches, waits; /* operations, and waits that found work to wait for */
    int64_t current;         /* the device that threads start on */
    int64_t old, busy;       /* bits for the devices of capability 7.5, and those that refuse to be entered */
    int64_t singularity;     /* what csrlsvqr reports */
    int64_t vendor_status;   /* if not 0, the next vendor routine fails with it */
    /* Another library's copy between host addresses, which is made when its stream is waited for. */
    int64_t late_stream, late_to, late_from, late_bytes;
    char breach[256];
    char log[STRICT_LOG_BYTES]; /* the vendor's calls, one a line */
} strict_state;

extern strict_state strict;
extern const cs_backend strict_backend;
extern const cs_dense_ops strict_dense_ops;
extern const cs_blocked_ops strict_blocked_ops;
extern const cs_vector_ops strict_vector_ops;
extern const cs_sweep_ops strict_sweep_ops;
extern const cs_qr_ops strict_qr_ops;
extern const cs_square_ops strict_square_ops;
extern const struct cs_small_ops strict_small_ops;
extern const struct cs_cholesky_ops strict_cholesky_ops;
extern const struct cs_householder_ops strict_householder_ops;
extern const struct cs_inverse_ops strict_inverse_ops;
extern const cs_vendor strict_vendor;

/* state.c. One recursive lock guards everything, and is held while deferred work runs. */
void strict_lock(void);
void strict_unlock(void);
void strict_breach(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Starts every call that can fail: checks that the thread has entered a device, and counts down. */
cs_status strict_call(const char *name, cs_error *err);
cs_status strict_device_count(int *count, cs_error *err);
cs_status strict_current_device(int *ordinal, cs_error *err);
cs_status strict_describe(int ordinal, cs_device_info *info, cs_error *err);
cs_status strict_enter(int ordinal, cs_visit *visit, cs_error *err);
void strict_leave(const cs_visit *visit);
/* The device that this thread has entered, or -1. */
int strict_ordinal(void);
/* Records a breach unless this thread may use an object made on that device in that generation. */
void strict_check_owner(const char *what, int ordinal, int64_t generation);

/* memory.c */
cs_status strict_free_bytes(int64_t *bytes, cs_error *err);
cs_status strict_allocate(cs_memory_kind kind, int64_t bytes, void **out, cs_error *err);
void strict_release(cs_memory_kind kind, void *block);
cs_status strict_locate(const void *address, cs_location *where, cs_error *err);
void strict_check_pinned(const void *address, int64_t bytes);
/* Forgets every allocation, as a device reset does. */
void strict_reset_memory(void);
/* For deferred work: where the host can reach `bytes` at a device address. NULL stays NULL. An address
 * outside a live allocation is a breach, after which no more work runs. */
void *strict_reach(const void *address, int64_t bytes);
cs_view strict_reach_view(cs_view view);
/* The same, for elements of `size` bytes, to whose addresses `least` to `most` may be added. */
cs_view strict_reach_span(cs_view view, int64_t size, int64_t least, int64_t most);
static inline void reach_stack(cs_stack *stack, cs_dtype dtype, int64_t count) {
    stack->data = strict_reach(stack->data, count * stack->stride * cs_dtype_size(dtype));
}
#define REACH_ARRAY(array, count) ((array) = strict_reach((array), (count) * (int64_t)sizeof *(array)))
/* A record does not say how long a table is, so only its start is checked. */
#define REACH_TABLE(table) ((table) = strict_reach((table), 0))
static inline bool strict_sound(void) {
    return !strict.breach[0];
}

/* convert.c */
cs_status strict_convert(cs_queue *queue, const struct cs_convert_args *args, cs_error *err);

/* survey.c */
cs_status strict_survey(cs_queue *queue, const struct cs_survey_args *args, cs_error *err);

/* queues.c. `run` gets its own copy of the record and a queue of the CPU backend. It turns the record's
 * addresses into host ones and, if strict_sound(), does the work. */
typedef cs_status (*strict_work)(cs_queue *cpu, void *record, cs_error *err);
cs_status strict_defer(cs_queue *queue, const char *name, strict_work run, const void *record, size_t size,
                       cs_error *err);
/* Defines the deferred form of an operation, given the function that turns its record's addresses into host
 * ones. */
#define STRICT_DEFERRED(table, name, reach, record)                              \
    static cs_status run_##name(cs_queue *cpu, void *args, cs_error *err) {      \
        reach(args);                                                             \
        return strict_sound() ? strict.cpu->table->name(cpu, args, err) : CS_OK; \
    }                                                                            \
    static cs_status name(cs_queue *queue, const record *args, cs_error *err) {  \
        return strict_defer(queue, #name, run_##name, args, sizeof *args, err);  \
    }
/* A seeded random number below `sides`. */
uint64_t strict_roll(uint64_t sides);
/* For a question that is answered at once. */
cs_queue *strict_cpu_queue(cs_queue *queue);

/* tasks.c. For deferred work: calls `run` for each task of the wave in `args`, as a wave of its own. */
cs_status strict_run_wave(cs_queue *cpu, cs_wave *wave, strict_work run, void *args, cs_error *err);

#endif
