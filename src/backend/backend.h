/* The contract between our algorithms and a device. Read this first.
 *
 * A backend supplies memory, queues, events and a few coarse operations, and holds no policy. There are
 * three: CUDA, the CPU, and the strict one of the tests.
 *
 * - An operation is asynchronous. It copies its argument record, joins the end of a queue and may return
 * before it has run. Work on different queues is ordered by events and by nothing else.
 * - The host never reads or writes device memory, and fresh device memory holds garbage.
 * - A thread makes its calls between `enter` and `leave`.
 * - One thread at a time uses a queue, except for `transfer`, `copy` and `record`.
 * - Nothing is freed while queued work may still use it. */
#ifndef CS_BACKEND_BACKEND_H
#define CS_BACKEND_BACKEND_H

#include "backend/blocked_ops.h"
#include "backend/dense_ops.h"
#include "base/status.h"
#include "base/view.h"

/* Raised whenever a table or a record in this folder changes, so that a stale extension is refused. */
enum { CS_PLUGIN_VERSION = 7 };
#define CS_PLUGIN_CAPSULE "cusolvepy.plugin"

typedef struct cs_event cs_event;
struct cs_workers;
struct cs_convert_args;
struct cs_survey_args;

typedef struct {
    char name[256];
    int major, minor; /* compute capability */
    int multiprocessors;
    int64_t memory;
} cs_device_info;

/* A thread's stay on a device. */
typedef struct {
    void *previous;      /* what `leave` makes current again */
    int capture_mode;    /* likewise */
    uint64_t generation; /* never 0; changes when another library resets the device */
} cs_visit;

typedef enum { CS_DEVICE_MEMORY, CS_PINNED_MEMORY } cs_memory_kind;
typedef enum { CS_TO_DEVICE, CS_TO_HOST } cs_direction;

typedef struct {
    bool urgent;                /* its work goes ahead of that of other queues */
    struct cs_workers *workers; /* the threads and cancellation of a backend that computes on the host */
} cs_queue_options;

typedef struct cs_backend {
    /* Device memory is host memory and operations end before they return, so nothing needs staging. */
    bool on_host;

    cs_status (*device_count)(int *count, cs_error *err);
    cs_status (*current_device)(int *ordinal, cs_error *err);
    cs_status (*describe)(int ordinal, cs_device_info *info, cs_error *err);
    cs_status (*enter)(int ordinal, cs_visit *visit, cs_error *err);
    void (*leave)(const cs_visit *visit);

    cs_status (*free_bytes)(int64_t *bytes, cs_error *err);
    /* A failure for lack of memory gives the bytes needed and free. */
    cs_status (*allocate)(cs_memory_kind kind, int64_t bytes, void **out, cs_error *err);
    void (*release)(cs_memory_kind kind, void *block);

    cs_status (*queue_create)(const cs_queue_options *options, cs_queue **out, cs_error *err);
    void (*queue_destroy)(cs_queue *queue);
    cs_status (*event_create)(cs_event **out, cs_error *err);
    void (*event_destroy)(cs_event *event);
    /* Makes the event stand for the work now in the queue. An event never recorded stands for none. */
    cs_status (*record)(cs_queue *queue, cs_event *event, cs_error *err);
    /* Holds back later work of the queue until the work that the event now stands for has run. */
    cs_status (*follow)(cs_queue *queue, cs_event *event, cs_error *err);
    /* These two block the host, without keeping a core busy for long. */
    cs_status (*wait)(cs_event *event, cs_error *err);
    cs_status (*drain)(cs_queue *queue, cs_error *err);

    /* Moves bytes between pinned and device memory. */
    cs_status (*transfer)(cs_queue *queue, cs_direction direction, void *to, const void *from, int64_t bytes,
                          cs_error *err);
    cs_status (*zero)(cs_queue *queue, void *to, int64_t bytes, cs_error *err);
    /* cs_view_copy, between device views. */
    cs_status (*copy)(cs_queue *queue, const cs_view *to, const cs_view *from, cs_error *err);
    /* See convert.h. */
    cs_status (*convert)(cs_queue *queue, const struct cs_convert_args *args, cs_error *err);
    /* See survey.h. */
    cs_status (*survey)(cs_queue *queue, const struct cs_survey_args *args, cs_error *err);

    const cs_dense_ops *dense;
    const cs_blocked_ops *blocked;
    const struct cs_vector_ops *vectors;          /* see vector_ops.h */
    const struct cs_sweep_ops *sweeps;            /* see sweep_ops.h */
    const struct cs_qr_ops *qr;                   /* see qr_ops.h */
    const struct cs_square_ops *square;           /* see square_ops.h */
    const struct cs_small_ops *small;             /* see small_ops.h */
    const struct cs_cholesky_ops *cholesky;       /* see cholesky_ops.h */
    const struct cs_householder_ops *householder; /* see householder_ops.h */
    const struct cs_inverse_ops *inverse;         /* see inverse_ops.h */
} cs_backend;

/* What a capsule named CS_PLUGIN_CAPSULE points at. It lives as long as the process. */
typedef struct {
    int version;
    const cs_backend *backend;
    const struct cs_vendor *vendor; /* see vendor.h; NULL for the CPU */
} cs_plugin;

#endif
