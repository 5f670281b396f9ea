/* Jobs and nested loops inside one loop of the workers. A thread only ever waits for work that another has
 * already begun, so any number of threads may take part. */
#include "base/crew.h"

#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/integer.h"

/* An idle thread stays awake across the serial stretches of a bisection, and naps in longer ones. */
#define AWAKE_MICROSECONDS 2000
#define NAP_NANOSECONDS 100000
#define SPINS_A_YIELD 64

typedef struct queued_job {
    struct queued_job *next;
    cs_job run;
    int64_t size;
    alignas(max_align_t) char arg[];
} queued_job;

/* Lives on the stack of the thread that runs it. */
typedef struct open_loop {
    struct open_loop *next;
    cs_piece piece;
    void *arg;
    int64_t count, grain;
    atomic_int_fast64_t taken;
    atomic_int guests;
} open_loop;

struct cs_crew {
    cs_workers *workers;
    int64_t slots;
    pthread_mutex_t lock; /* guards the two lists */
    queued_job *jobs;     /* largest first */
    open_loop *loops;
    atomic_int offers;     /* the length of both lists */
    atomic_int unfinished; /* jobs queued or running */
    atomic_bool failed;
    cs_error failure; /* read only when all threads are back */
};

static void record(cs_crew *crew, cs_status status, const cs_error *err) {
    if (status != CS_OK && !atomic_exchange(&crew->failed, true)) {
        crew->failure = *err;
        crew->failure.status = status;
    }
}

/* The lock is held for a few instructions, far less than a sleep and a wake-up cost. */
static void lock(cs_crew *crew) {
    for (int spins = 0; spins < SPINS_A_YIELD; spins++) {
        if (pthread_mutex_trylock(&crew->lock) == 0)
            return;
        cs_relax();
    }
    pthread_mutex_lock(&crew->lock);
}

static void idle(cs_crew *crew, int64_t since, const atomic_int *watched, int seen) {
    for (int spins = 0; spins < SPINS_A_YIELD; spins++) {
        if (atomic_load_explicit(watched, memory_order_relaxed) != seen)
            return;
        cs_relax();
    }
    if (cs_microseconds() - since < AWAKE_MICROSECONDS)
        sched_yield();
    else
        nanosleep(&(struct timespec){0, NAP_NANOSECONDS}, NULL);
    cs_error err;
    record(crew, cs_workers_poll(crew->workers, &err), &err);
}

/* Under the lock. The loop need not be in the list. */
static void withdraw(cs_crew *crew, const open_loop *loop) {
    open_loop **link = &crew->loops;
    while (*link && *link != loop)
        link = &(*link)->next;
    if (*link) {
        *link = loop->next;
        atomic_fetch_sub(&crew->offers, 1);
    }
}

static cs_status run_piece(const open_loop *loop, int64_t first, cs_hand *hand, cs_error *err) {
    const cs_scratch_mark mark = hand->scratch.top;
    const cs_status status =
        loop->piece(loop->arg, first, cs_min(first + loop->grain, loop->count), hand, err);
    cs_scratch_rewind(&hand->scratch, mark);
    return status;
}

static void take_pieces(open_loop *loop, cs_hand *hand) {
    cs_crew *crew = hand->crew;
    cs_error err;
    while (!atomic_load(&crew->failed)) {
        const int64_t first = atomic_fetch_add(&loop->taken, loop->grain);
        if (first >= loop->count)
            return;
        const cs_status status = cs_workers_poll(crew->workers, &err);
        record(crew, status == CS_OK ? run_piece(loop, first, hand, &err) : status, &err);
    }
}

cs_status cs_crew_for(cs_hand *hand, int64_t count, int64_t grain, cs_piece piece, void *arg, cs_error *err) {
    cs_crew *crew = hand->crew;
    open_loop loop = {.piece = piece, .arg = arg, .count = count, .grain = grain};
    if (count <= grain)
        return count > 0 ? run_piece(&loop, 0, hand, err) : CS_OK;
    lock(crew);
    loop.next = crew->loops;
    crew->loops = &loop;
    atomic_fetch_add(&crew->offers, 1);
    pthread_mutex_unlock(&crew->lock);
    take_pieces(&loop, hand);
    lock(crew);
    withdraw(crew, &loop);
    pthread_mutex_unlock(&crew->lock);
    const int64_t since = cs_microseconds();
    for (int guests; (guests = atomic_load(&loop.guests)) > 0;)
        idle(crew, since, &loop.guests, guests);
    /* The crew has the real failure on record, and will drop this one. */
    return atomic_load(&crew->failed) ? CS_FAIL(err, CS_CANCELLED, "abandoned") : CS_OK;
}

cs_status cs_crew_spawn(cs_hand *hand, cs_job job, const void *arg, size_t bytes, int64_t size,
                        cs_error *err) {
    cs_crew *crew = hand->crew;
    queued_job *queued = cs_alloc(1, (int64_t)(sizeof *queued + bytes), err);
    if (!queued)
        return CS_NO_HOST_MEMORY;
    queued->run = job;
    queued->size = size;
    memcpy(queued->arg, arg, bytes);
    atomic_fetch_add(&crew->unfinished, 1);
    lock(crew);
    queued_job **link = &crew->jobs;
    while (*link && (*link)->size > size)
        link = &(*link)->next;
    queued->next = *link;
    *link = queued;
    atomic_fetch_add(&crew->offers, 1);
    pthread_mutex_unlock(&crew->lock);
    return CS_OK;
}

static void run_job(cs_job job, void *arg, cs_hand *hand) {
    cs_error err;
    record(hand->crew, job(arg, hand, &err), &err);
    cs_scratch_rewind(&hand->scratch, (cs_scratch_mark){0, 0});
    atomic_fetch_sub(&hand->crew->unfinished, 1);
}

/* A job comes before a loop, whose owner is making progress anyway. */
static void take_offer(cs_hand *hand) {
    cs_crew *crew = hand->crew;
    open_loop *loop = NULL;
    lock(crew);
    queued_job *job = crew->jobs;
    if (job) {
        crew->jobs = job->next;
        atomic_fetch_sub(&crew->offers, 1);
    } else {
        while ((loop = crew->loops) && atomic_load(&loop->taken) >= loop->count)
            withdraw(crew, loop);
        if (loop)
            atomic_fetch_add(&loop->guests, 1);
    }
    pthread_mutex_unlock(&crew->lock);
    if (job) {
        run_job(job->run, job->arg, hand);
        cs_free(job);
    } else if (loop) {
        take_pieces(loop, hand);
        atomic_fetch_sub(&loop->guests, 1);
    }
}

typedef struct {
    cs_crew *crew;
    cs_job job;
    void *arg;
    atomic_bool begun;
} first_job;

static cs_status serve(void *arg, int64_t index, int thread, cs_error *err) {
    (void)index;
    (void)thread;
    first_job *first = arg;
    cs_crew *crew = first->crew;
    cs_hand *hand = &(cs_hand){.crew = crew, .workers = crew->workers};
    record(crew, CS_NEW_ZEROED(hand->slots, crew->slots, err), err);
    if (hand->slots && !atomic_exchange(&first->begun, true))
        run_job(first->job, first->arg, hand);
    int64_t since = cs_microseconds();
    while (atomic_load(&crew->unfinished) > 0 && !atomic_load(&crew->failed)) {
        if (atomic_load(&crew->offers) == 0) {
            idle(crew, since, &crew->offers, 0);
            continue;
        }
        take_offer(hand);
        since = cs_microseconds();
    }
    cs_scratch_free(&hand->scratch);
    cs_free(hand->slots);
    return CS_OK;
}

cs_status cs_crew_run(cs_workers *workers, int threads, int64_t slots, cs_job job, void *arg, cs_error *err) {
    first_job first = {.job = job, .arg = arg};
    CS_CHECK(CS_NEW_ZEROED(first.crew, 1, err));
    cs_crew *crew = first.crew;
    crew->workers = workers;
    crew->slots = slots;
    atomic_store(&crew->unfinished, 1);
    pthread_mutex_init(&crew->lock, NULL);
    cs_status status = cs_workers_run(workers, threads, threads, serve, &first, err);
    if (atomic_load(&crew->failed)) {
        *err = crew->failure;
        status = err->status;
    }
    while (crew->jobs) {
        queued_job *dropped = crew->jobs;
        crew->jobs = dropped->next;
        cs_free(dropped);
    }
    pthread_mutex_destroy(&crew->lock);
    cs_free(crew);
    return status;
}
