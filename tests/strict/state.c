/* The strict backend's shared state, its devices and its injected failures. */
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "strict.h"

strict_state strict = {.generation = 1};
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static _Thread_local intptr_t entered; /* the ordinal plus one */
static int starter;

void strict_lock(void) {
    pthread_mutex_lock(&lock);
}

void strict_unlock(void) {
    pthread_mutex_unlock(&lock);
}

void strict_breach(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    strict_lock();
    if (strict_sound())
        vsnprintf(strict.breach, sizeof strict.breach, format, arguments);
    strict_unlock();
    va_end(arguments);
}

int strict_ordinal(void) {
    return (int)entered - 1;
}

void strict_check_owner(const char *what, int ordinal, int64_t generation) {
    strict_lock();
    if (ordinal != strict_ordinal())
        strict_breach("%s of device %d was used on device %d", what, ordinal, strict_ordinal());
    if (generation != strict.generation)
        strict_breach("%s was used after a reset", what);
    strict_unlock();
}

static cs_status count_down(const char *name, cs_error *err) {
    strict_lock();
    const bool fails = strict.countdown > 0 && --strict.countdown == 0;
    strict_unlock();
    if (!fails)
        return CS_OK;
    cs_describe(err, CS_DEVICE_FAILED, "%s was made to fail", name);
    cs_blame_vendor(err, 999, "cudaErrorUnknown", name);
    return CS_DEVICE_FAILED;
}

cs_status strict_call(const char *name, cs_error *err) {
    if (!entered)
        strict_breach("%s was called outside enter and leave", name);
    return count_down(name, err);
}

/* As CUDA does, this backend refuses to work in the child of a process that has used it. */
static cs_status start(cs_error *err) {
    int first = 0;
    if (__atomic_compare_exchange_n(&starter, &first, getpid(), false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST) ||
        first == getpid())
        return CS_OK;
    return CS_FAIL(err, CS_UNAVAILABLE, "this process was forked: use spawn");
}

cs_status strict_device_count(int *count, cs_error *err) {
    *count = STRICT_DEVICES;
    return start(err);
}

cs_status strict_current_device(int *ordinal, cs_error *err) {
    *ordinal = (int)strict.current;
    CS_CHECK(start(err));
    return count_down("current_device", err);
}

cs_status strict_describe(int ordinal, cs_device_info *info, cs_error *err) {
    CS_CHECK(start(err));
    if (ordinal >= STRICT_DEVICES)
        return CS_FAIL(err, CS_UNAVAILABLE, "there is no cuda:%d", ordinal);
    const bool old = strict.old >> ordinal & 1;
    *info = (cs_device_info){"strict", old ? 7 : 9, old ? 5 : 0, 132, strict.capacity};
    return count_down("describe", err);
}

/* Entering is not made to fail: that would rightly abandon whatever was about to be freed. */
cs_status strict_enter(int ordinal, cs_visit *visit, cs_error *err) {
    CS_CHECK(start(err));
    if (strict.busy >> ordinal & 1)
        return CS_FAIL(err, CS_UNAVAILABLE, "cuda:%d is busy", ordinal);
    strict_lock();
    *visit = (cs_visit){(void *)entered, .generation = (uint64_t)strict.generation};
    strict_unlock();
    entered = ordinal + 1;
    return CS_OK;
}

void strict_leave(const cs_visit *visit) {
    entered = (intptr_t)visit->previous;
}
