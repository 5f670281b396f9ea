/* Parallel loops on persistent threads, which spin briefly between loops and then sleep. */
#include "base/workers.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/integer.h"
#include "base/tune.h"

/* Long enough to bridge the gap between two stages of a pipeline; waking a sleeper takes about 50 µs. */
#define SPIN_MICROSECONDS CS_TUNE("SPIN", 200)
/* Asking takes the GIL, which another Python thread may keep for 5 ms. */
#define POLL_MICROSECONDS 100000

typedef struct {
    cs_workers *team;
    pthread_t thread;
    pthread_cond_t wake;
    atomic_bool invited; /* whoever clears it decides whether this helper joins the loop */
    int number;
} helper;

struct cs_workers {
    pthread_mutex_t lock;
    pthread_cond_t finished;
    helper helpers[CS_MAX_THREADS - 1];
    int started;
    bool closing;

    /* The call. */
    pthread_t caller;
    cs_watch watch;
    int64_t next_poll;
    int allowed; /* 0 until someone asks */
    atomic_bool cancelled;

    /* The loop. */
    cs_loop_body task;
    void *arg;
    int64_t count;
    atomic_int_fast64_t next;
    atomic_int busy;
    atomic_bool failed;
    cs_error failure;
};

cs_status cs_workers_create(cs_workers **out, cs_error *err) {
    cs_workers *workers;
    CS_CHECK(CS_NEW_ZEROED(workers, 1, err));
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&workers->finished, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_mutex_init(&workers->lock, NULL);
    cs_workers_begin(workers, (cs_watch){0});
    *out = workers;
    return CS_OK;
}

void cs_workers_destroy(cs_workers *workers) {
    if (!workers)
        return;
    pthread_mutex_lock(&workers->lock);
    workers->closing = true;
    for (int i = 0; i < workers->started; i++)
        pthread_cond_signal(&workers->helpers[i].wake);
    pthread_mutex_unlock(&workers->lock);
    for (int i = 0; i < workers->started; i++) {
        pthread_join(workers->helpers[i].thread, NULL);
        pthread_cond_destroy(&workers->helpers[i].wake);
    }
    pthread_cond_destroy(&workers->finished);
    pthread_mutex_destroy(&workers->lock);
    cs_free(workers);
}

void cs_workers_begin(cs_workers *workers, cs_watch watch) {
    workers->caller = pthread_self();
    workers->watch = watch;
    workers->next_poll = cs_microseconds() + POLL_MICROSECONDS;
    workers->allowed = 0;
    atomic_store(&workers->cancelled, false);
}

int cs_workers_count(cs_workers *workers) {
    if (!workers)
        return 1;
    if (workers->allowed == 0) {
        cpu_set_t cores;
        long count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores)
                                                                     : sysconf(_SC_NPROCESSORS_ONLN);
        const char *setting = getenv("CUSOLVEPY_NUM_THREADS");
        const long cap = setting ? strtol(setting, NULL, 10) : 0;
        if (cap > 0)
            count = cs_min(count, cap);
        workers->allowed = (int)cs_clamp(count, 1, CS_MAX_THREADS);
    }
    return workers->allowed;
}

cs_status cs_workers_poll(cs_workers *workers, cs_error *err) {
    if (!workers)
        return CS_OK;
    const bool may_ask = workers->watch.should_stop && pthread_equal(pthread_self(), workers->caller);
    if (may_ask && !atomic_load(&workers->cancelled) && cs_microseconds() >= workers->next_poll) {
        if (workers->watch.should_stop(workers->watch.arg))
            atomic_store(&workers->cancelled, true);
        workers->next_poll = cs_microseconds() + POLL_MICROSECONDS;
    }
    return atomic_load(&workers->cancelled) ? CS_FAIL(err, CS_CANCELLED, "interrupted") : CS_OK;
}

static void note_outcome(cs_workers *workers, cs_status status, const cs_error *err) {
    if (status != CS_OK && !atomic_exchange(&workers->failed, true)) {
        workers->failure = *err;
        workers->failure.status = status;
    }
}

static void take_tasks(cs_workers *workers, int thread) {
    cs_error err;
    while (!atomic_load(&workers->failed)) {
        const int64_t index = atomic_fetch_add(&workers->next, 1);
        if (index >= workers->count)
            return;
        cs_status status = cs_workers_poll(workers, &err);
        if (status == CS_OK)
            status = workers->task(workers->arg, index, thread, &err);
        note_outcome(workers, status, &err);
    }
}

/* False when the team is closing. */
static bool await_invitation(helper *self) {
    cs_workers *workers = self->team;
    const int64_t deadline = cs_microseconds() + SPIN_MICROSECONDS;
    while (cs_microseconds() < deadline) {
        if (atomic_load(&self->invited))
            return true;
        cs_relax();
    }
    pthread_mutex_lock(&workers->lock);
    while (!atomic_load(&self->invited) && !workers->closing)
        pthread_cond_wait(&self->wake, &workers->lock);
    const bool open = !workers->closing;
    pthread_mutex_unlock(&workers->lock);
    return open;
}

static void *serve(void *arg) {
    helper *self = arg;
    cs_workers *workers = self->team;
    while (await_invitation(self)) {
        if (!atomic_exchange(&self->invited, false))
            continue;
        take_tasks(workers, self->number);
        if (atomic_fetch_sub(&workers->busy, 1) == 1) {
            pthread_mutex_lock(&workers->lock);
            pthread_cond_signal(&workers->finished);
            pthread_mutex_unlock(&workers->lock);
        }
    }
    return NULL;
}

/* Returns how many helpers are running, which is fewer than wanted where the system refuses threads. */
static int start_helpers(cs_workers *workers, int wanted) {
    if (workers->started >= wanted)
        return wanted;
    /* Helpers inherit a full signal mask, so that signals go to the application's threads. */
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    for (; workers->started < wanted; workers->started++) {
        helper *next = &workers->helpers[workers->started];
        next->team = workers;
        next->number = workers->started + 1;
        pthread_cond_init(&next->wake, NULL);
        if (pthread_create(&next->thread, NULL, serve, next) != 0) {
            pthread_cond_destroy(&next->wake);
            break;
        }
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return workers->started;
}

static void await_helpers(cs_workers *workers, int helpers) {
    for (int i = 0; i < helpers; i++)
        if (atomic_exchange(&workers->helpers[i].invited, false))
            atomic_fetch_sub(&workers->busy, 1);
    const int64_t deadline = cs_microseconds() + SPIN_MICROSECONDS;
    while (atomic_load(&workers->busy) > 0 && cs_microseconds() < deadline)
        cs_relax();
    while (atomic_load(&workers->busy) > 0) {
        const int64_t until = cs_microseconds() + POLL_MICROSECONDS;
        const struct timespec wake = {until / 1000000, until % 1000000 * 1000};
        pthread_mutex_lock(&workers->lock);
        if (atomic_load(&workers->busy) > 0)
            pthread_cond_timedwait(&workers->finished, &workers->lock, &wake);
        pthread_mutex_unlock(&workers->lock);
        cs_error ignored; /* the helpers report the cancellation */
        cs_workers_poll(workers, &ignored);
    }
}

cs_status cs_workers_run_beside(cs_workers *workers, int threads, int64_t count, cs_loop_body task, void *arg,
                                cs_aside aside, cs_error *err) {
    if (!workers) {
        CS_CHECK(aside.run ? aside.run(aside.arg, err) : CS_OK);
        for (int64_t index = 0; index < count; index++)
            CS_CHECK(task(arg, index, 0, err));
        return CS_OK;
    }
    int helpers = (int)cs_min(threads, count) - 1;
    helpers = helpers > 0 ? start_helpers(workers, (int)cs_min(helpers, cs_workers_count(workers) - 1)) : 0;
    workers->task = task;
    workers->arg = arg;
    workers->count = count;
    atomic_store(&workers->next, 0);
    atomic_store(&workers->failed, false);
    atomic_store(&workers->busy, helpers);
    if (helpers > 0) {
        pthread_mutex_lock(&workers->lock);
        for (int i = 0; i < helpers; i++)
            atomic_store(&workers->helpers[i].invited, true);
        pthread_mutex_unlock(&workers->lock);
        for (int i = 0; i < helpers; i++)
            pthread_cond_signal(&workers->helpers[i].wake);
    }
    if (aside.run)
        note_outcome(workers, aside.run(aside.arg, err), err);
    take_tasks(workers, 0);
    if (helpers > 0)
        await_helpers(workers, helpers);
    if (!atomic_load(&workers->failed))
        return CS_OK;
    *err = workers->failure;
    return err->status;
}

cs_status cs_workers_run(cs_workers *workers, int threads, int64_t count, cs_loop_body task, void *arg,
                         cs_error *err) {
    return cs_workers_run_beside(workers, threads, count, task, arg, (cs_aside){0}, err);
}
