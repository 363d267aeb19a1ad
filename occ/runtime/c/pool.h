// The thread pool.
//
// A job is a range of task numbers, dealt out in contiguous shares. Each thread takes tasks from
// the front of its own share, so that it meets the same data in one kernel after another, and then
// from the back of the others'. The caller is thread 0. It waits only for tasks that someone has
// claimed, so a worker that is asleep, descheduled or was never started costs nothing but its help.
//
// A worker reads the job only after claiming a task, and the job cannot end before the worker
// reports that task. So one that wakes late cannot mix two jobs up.
#pragma once
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "buffer.h"

enum {
    SPIN_NS = 50 * 1000,    // then an idle worker lets other threads have its core
    IDLE_NS = 1000 * 1000,  // then it sleeps
    WAIT_NS = 500 * 1000,   // then the caller sleeps, which frees a core for a preempted worker
    STACK_BYTES = 8 << 20,  // as a main thread has; macOS would give 512 KiB
    MAX_JOB_TASKS = INT32_MAX,
};

typedef struct {
    void (*task)(void *closure, int64_t index, void *scratch);
    void *closure;
    int64_t first;
    char *scratch;
    size_t scratch_stride;
} job;

typedef struct pool pool;

typedef struct {
    _Alignas(LINE_BYTES) _Atomic uint64_t share; // unclaimed tasks, as end << 32 | begin
    pool *pool;
    pthread_t thread;
} worker;

struct pool {
    int threads, started;
    pid_t process;
    atomic_bool stopping;

    _Alignas(LINE_BYTES) job job;

    _Alignas(LINE_BYTES) _Atomic int64_t unfinished;
    atomic_bool caller_asleep;

    _Alignas(LINE_BYTES) atomic_bool workers_asleep;
    uint64_t wakings; // under the lock
    pthread_mutex_t lock;
    pthread_cond_t work_arrived, work_finished;

    worker workers[];
};

static int64_t now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void relax(void) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    __builtin_arm_isb(15);
#endif
}

static bool is_empty(uint64_t share) { return (uint32_t)share >= share >> 32; }

// Takes one task from either end of a share, and returns its number or -1.
static int64_t claim(worker *owner, bool from_front) {
    uint64_t share = atomic_load_explicit(&owner->share, memory_order_relaxed);
    while (!is_empty(share)) {
        uint64_t rest = from_front ? share + 1 : share - (1ULL << 32);
        if (atomic_compare_exchange_weak_explicit(&owner->share, &share, rest, memory_order_acquire,
                                                  memory_order_relaxed))
            return from_front ? (uint32_t)share : rest >> 32;
    }
    return -1;
}

// Runs what is left of `owner`'s share on thread `me`.
static void drain(pool *self, int me, int owner) {
    int64_t done = 0;
    for (int64_t index; (index = claim(&self->workers[owner], owner == me)) >= 0; done++) {
        const job *job = &self->job;
        job->task(job->closure, job->first + index, job->scratch + me * job->scratch_stride);
    }
    if (done && atomic_fetch_sub(&self->unfinished, done) == done && self->caller_asleep) {
        pthread_mutex_lock(&self->lock);
        pthread_cond_signal(&self->work_finished);
        pthread_mutex_unlock(&self->lock);
    }
}

static void work(pool *self, int me) {
    drain(self, me, me);
    for (int step = 1; step < self->threads; step++) {
        // The job is over, or the next has begun and this thread's own share comes first.
        if (!self->unfinished || !is_empty(self->workers[me].share)) return;
        drain(self, me, (me + step) % self->threads);
    }
}

static void sleep_until_woken(pool *self, worker *me) {
    pthread_mutex_lock(&self->lock);
    self->workers_asleep = true; // before the last look at the share: see pool_run
    uint64_t wakings = self->wakings;
    while (is_empty(me->share) && wakings == self->wakings && !self->stopping)
        pthread_cond_wait(&self->work_arrived, &self->lock);
    pthread_mutex_unlock(&self->lock);
}

static void wake_workers(pool *self) {
    pthread_mutex_lock(&self->lock);
    self->workers_asleep = false;
    self->wakings++;
    pthread_mutex_unlock(&self->lock);
    pthread_cond_broadcast(&self->work_arrived);
}

static void wait_for_work(pool *self, worker *me) {
    for (int64_t start = now_ns();;) {
        for (int spin = 0; spin < 32; spin++) {
            if (!is_empty(me->share) || self->stopping) return;
            relax();
        }
        int64_t idle = now_ns() - start;
        if (idle > IDLE_NS) break;
        if (idle > SPIN_NS) sched_yield();
    }
    sleep_until_woken(self, me);
}

static void wait_for_claimed_tasks(pool *self) {
    if (!self->unfinished) return;
    for (int64_t start = now_ns(); now_ns() - start < WAIT_NS;) {
        for (int spin = 0; spin < 32; spin++) {
            if (!self->unfinished) return;
            relax();
        }
    }
    pthread_mutex_lock(&self->lock);
    self->caller_asleep = true;
    while (self->unfinished) pthread_cond_wait(&self->work_finished, &self->lock);
    self->caller_asleep = false;
    pthread_mutex_unlock(&self->lock);
}

static void *worker_main(void *argument) {
    worker *me = argument;
    pool *self = me->pool;
    while (!self->stopping) {
        wait_for_work(self, me);
        if (!is_empty(me->share)) work(self, me - self->workers);
    }
    return NULL;
}

// Runs `count` tasks, at most MAX_JOB_TASKS, and returns when all are finished.
static void pool_run(pool *self, job job, uint64_t count) {
    self->job = job;
    atomic_store_explicit(&self->unfinished, count, memory_order_relaxed);
    uint64_t threads = self->threads, begin = 0;
    for (uint64_t w = 0; w < threads; w++) {
        uint64_t end = (count * (w + 1) + threads - 1) / threads;
        atomic_store_explicit(&self->workers[w].share, end << 32 | begin, memory_order_release);
        begin = end;
    }
    // Either a worker that is going to sleep sees its share, or this thread sees its flag.
    atomic_thread_fence(memory_order_seq_cst);
    if (self->workers_asleep) wake_workers(self);
    work(self, 0);
    wait_for_claimed_tasks(self);
}

static pool *pool_create(int threads) {
    size_t bytes = sizeof(pool) + threads * sizeof(worker);
    void *memory;
    if (posix_memalign(&memory, LINE_BYTES, bytes)) return NULL;
    pool *self = memset(memory, 0, bytes);
    self->threads = threads;
    self->process = getpid();
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->work_arrived, NULL);
    pthread_cond_init(&self->work_finished, NULL);

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    // Workers inherit this mask, which leaves the program's signals to its own threads.
    sigset_t all, previous;
    sigfillset(&all);
    sigdelset(&all, SIGPROF);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    for (self->started = 1; self->started < threads; self->started++) {
        worker *next = &self->workers[self->started];
        next->pool = self;
        if (pthread_create(&next->thread, &attributes, worker_main, next)) break;
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    return self;
}

// A forked child has the pool's memory but none of its threads, and its lock may be held for ever.
static bool pool_is_orphaned(const pool *self) { return self->process != getpid(); }

static void pool_destroy(pool *self) {
    if (self && !pool_is_orphaned(self)) {
        self->stopping = true;
        wake_workers(self);
        for (int w = 1; w < self->started; w++) pthread_join(self->workers[w].thread, NULL);
        pthread_cond_destroy(&self->work_arrived);
        pthread_cond_destroy(&self->work_finished);
        pthread_mutex_destroy(&self->lock);
    }
    free(self);
}
