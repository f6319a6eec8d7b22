/* Each call starts its own threads, so there is no pool to go stale after fork(). */
#define _GNU_SOURCE
#include "parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MAX_THREADS = 256,
    NS_PER_THREAD = 120000, /* starting and joining one costs about a third of this */
    CHUNKS_PER_THREAD = 16, /* so that a thread which starts late, or is interrupted, holds little up */
    ALIGNMENT = 64,
};

static atomic_int requested_threads;

static int available_cores(void) {
#if defined(__linux__)
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    return online > 0 ? (int)online : 1;
}

void fv_set_threads(int count) { atomic_store(&requested_threads, count); }

int fv_threads(void) {
    int count = atomic_load(&requested_threads);
    if (count <= 0) count = available_cores();
    return count < MAX_THREADS ? count : MAX_THREADS;
}

typedef struct {
    fv_range_fn *work;
    const void *job;
    size_t count, chunk, scratch_bytes;
    atomic_size_t next;
    atomic_int status;
} queue;

static void drain(queue *q) {
    void *scratch = NULL;
    fv_status status = q->scratch_bytes && posix_memalign(&scratch, ALIGNMENT, q->scratch_bytes) ? FV_NO_MEMORY : FV_OK;
    while (status == FV_OK) {
        size_t begin = atomic_fetch_add(&q->next, q->chunk);
        if (begin >= q->count) break;
        status = q->work(q->job, begin, q->count - begin < q->chunk ? q->count : begin + q->chunk, scratch);
    }
    if (status != FV_OK) atomic_store(&q->status, status);
    free(scratch);
}

/* On busy cores, as when torch's threads are spinning, a new thread may not run for a millisecond. So the caller
 * waits only for helpers that have begun. A late one finds the queue gone, and the last to leave frees the team. */
typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t idle;
    queue *open;
    size_t working;
    atomic_size_t members;
} team;

static void leave(team *t) {
    if (atomic_fetch_sub(&t->members, 1) > 1) return;
    pthread_cond_destroy(&t->idle);
    pthread_mutex_destroy(&t->lock);
    free(t);
}

static void *help(void *argument) {
    team *t = argument;
    pthread_mutex_lock(&t->lock);
    queue *q = t->open;
    if (q) {
        t->working++;
        pthread_mutex_unlock(&t->lock);
        drain(q);
        pthread_mutex_lock(&t->lock);
        if (--t->working == 0) pthread_cond_signal(&t->idle);
    }
    pthread_mutex_unlock(&t->lock);
    leave(t);
    return NULL;
}

static void drain_together(queue *q, team *t, size_t threads) {
    *t = (team){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, q, 0, threads};
    for (size_t i = 1; i < threads; i++) {
        pthread_t helper;
        if (pthread_create(&helper, NULL, help, t) == 0) pthread_detach(helper);
        else atomic_fetch_sub(&t->members, 1);
    }
    drain(q);
    pthread_mutex_lock(&t->lock);
    t->open = NULL;
    while (t->working) pthread_cond_wait(&t->idle, &t->lock);
    pthread_mutex_unlock(&t->lock);
    leave(t);
}

fv_status fv_parallel(fv_range_fn *work, const void *job, size_t count, double item_ns, size_t scratch_bytes) {
    if (count == 0) return FV_OK;
    double worthwhile = (double)count * item_ns / NS_PER_THREAD;
    size_t threads = worthwhile >= 2 ? (size_t)fv_threads() : 1;
    if (threads > 1 && (double)threads > worthwhile) threads = (size_t)worthwhile;
    if (threads > count) threads = count;

    size_t chunks = threads > 1 ? threads * CHUNKS_PER_THREAD : 1;
    queue q = {work, job, count, (count + chunks - 1) / chunks, scratch_bytes, 0, FV_OK};
    team *t = threads > 1 ? malloc(sizeof *t) : NULL;
    if (t) drain_together(&q, t, threads);
    else drain(&q);
    return (fv_status)atomic_load(&q.status);
}
