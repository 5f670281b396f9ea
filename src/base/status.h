/* How every fallible function reports: it returns a status and describes the failure in a record. */
#ifndef CS_BASE_STATUS_H
#define CS_BASE_STATUS_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    CS_OK = 0,
    CS_BAD_VALUE,        /* ValueError */
    CS_BAD_TYPE,         /* TypeError */
    CS_NO_HOST_MEMORY,   /* MemoryError */
    CS_NO_DEVICE_MEMORY, /* MemoryError */
    CS_UNAVAILABLE,      /* CUDAUnavailableError */
    CS_DEVICE_FAILED,    /* CUDAError, or the CUSOLVER_ERROR that `name` spells */
    CS_CANCELLED,        /* the exception that the signal handler raised */
} cs_status;

typedef struct {
    cs_status status;
    int code;          /* the vendor's number for the failure, or 0 */
    char name[64];     /* the vendor's name for that number */
    char function[64]; /* the vendor's routine that failed */
    char message[512]; /* the cause and, where there is one, the cure */
} cs_error;

/* Fills `err`, with no vendor fields. */
void cs_describe(cs_error *err, cs_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Adds the vendor fields to a record that is already described. */
void cs_blame_vendor(cs_error *err, int code, const char *name, const char *function);

/* Fills `err` and evaluates to `status`. A macro, so that static analysis sees the value. */
#define CS_FAIL(err, status, ...) (cs_describe((err), (status), __VA_ARGS__), (status))

/* Returns a failure to the caller, in a function that has nothing to clean up. */
#define CS_CHECK(call)                  \
    do {                                \
        const cs_status seen_ = (call); \
        if (seen_ != CS_OK)             \
            return seen_;               \
    } while (0)

/* Stores the outcome in the local `status` and, on failure, jumps to the label `done`. */
#define CS_TRY(call)         \
    do {                     \
        status = (call);     \
        if (status != CS_OK) \
            goto done;       \
    } while (0)

#ifdef __cplusplus
}
#endif
#endif
