/* Threads start and end within each call, so there is no pool to go stale after fork(). */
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

static void *drain(void *argument) {
    queue *q = argument;
    void *scratch = NULL;
    fv_status status = q->scratch_bytes && posix_memalign(&scratch, ALIGNMENT, q->scratch_bytes) ? FV_NO_MEMORY : FV_OK;
    while (status == FV_OK) {
        size_t begin = atomic_fetch_add(&q->next, q->chunk);
        if (begin >= q->count) break;
        status = q->work(q->job, begin, q->count - begin < q->chunk ? q->count : begin + q->chunk, scratch);
    }
    if (status != FV_OK) atomic_store(&q->status, status);
    free(scratch);
    return NULL;
}

fv_status fv_parallel(fv_range_fn *work, const void *job, size_t count, double item_ns, size_t scratch_bytes) {
    if (count == 0) return FV_OK;
    double worthwhile = (double)count * item_ns / NS_PER_THREAD;
    size_t threads = worthwhile >= 2 ? (size_t)fv_threads() : 1;
    if (threads > 1 && (double)threads > worthwhile) threads = (size_t)worthwhile;
    if (threads > count) threads = count;

    size_t chunks = threads > 1 ? threads * CHUNKS_PER_THREAD : 1;
    queue q = {work, job, count, (count + chunks - 1) / chunks, scratch_bytes, 0, FV_OK};
    pthread_t helpers[MAX_THREADS];
    size_t started = 0;
    while (started + 1 < threads && pthread_create(&helpers[started], NULL, drain, &q) == 0) started++;
    drain(&q);
    while (started) pthread_join(helpers[--started], NULL);
    return (fv_status)atomic_load(&q.status);
}
