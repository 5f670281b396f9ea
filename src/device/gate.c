/* The exit gate. */
#include "device/gate.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include "base/alloc.h"
#include "base/process.h"

struct cs_gate {
    atomic_int references;
    unsigned forks;
    int inside;
    bool closed;
    pthread_t closer;
};

cs_status cs_gate_create(cs_gate **out, cs_error *err) {
    CS_CHECK(CS_NEW_ZEROED(*out, 1, err));
    atomic_init(&(*out)->references, 1);
    return CS_OK;
}

cs_gate *cs_gate_retain(cs_gate *gate) {
    atomic_fetch_add(&gate->references, 1);
    return gate;
}

void cs_gate_release(cs_gate *gate) {
    if (gate && atomic_fetch_sub(&gate->references, 1) == 1)
        cs_free(gate);
}

/* Locks the gate. The threads that were inside at a fork do not exist in the child. */
static void lock_gate(cs_gate *gate) {
    cs_lock();
    if (gate->forks != cs_fork_count()) {
        gate->forks = cs_fork_count();
        gate->inside = 0;
    }
}

static bool shut_out(const cs_gate *gate) {
    return gate->closed && !pthread_equal(gate->closer, pthread_self());
}

cs_status cs_gate_enter(cs_gate *gate, cs_error *err) {
    lock_gate(gate);
    const bool refused = shut_out(gate);
    gate->inside += !refused;
    cs_unlock();
    return refused ? CS_FAIL(err, CS_CANCELLED, "the interpreter is exiting") : CS_OK;
}

void cs_gate_leave(cs_gate *gate) {
    lock_gate(gate);
    gate->inside -= gate->inside > 0;
    cs_unlock();
}

bool cs_gate_evicts(cs_gate *gate) {
    lock_gate(gate);
    const bool evicted = shut_out(gate);
    cs_unlock();
    return evicted;
}

void cs_gate_close(cs_gate *gate) {
    const struct timespec millisecond = {0, 1000000};
    lock_gate(gate);
    gate->closed = true;
    gate->closer = pthread_self();
    while (gate->inside > 0) {
        cs_unlock();
        nanosleep(&millisecond, NULL);
        lock_gate(gate);
    }
    cs_unlock();
}
