/* The process-wide lock and the fork handlers. */
#include "base/process.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t registered = PTHREAD_ONCE_INIT;
static unsigned forks;

static void before_fork(void) {
    pthread_mutex_lock(&lock);
}

static void in_child(void) {
    forks++;
    cs_unlock();
}

static void register_handlers(void) {
    pthread_atfork(before_fork, cs_unlock, in_child);
}

void cs_lock(void) {
    pthread_once(&registered, register_handlers);
    pthread_mutex_lock(&lock);
}

void cs_unlock(void) {
    pthread_mutex_unlock(&lock);
}

unsigned cs_fork_count(void) {
    return forks;
}
