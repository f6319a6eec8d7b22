# The sizes and times of many files. os.stat takes several times as long, and only one thread can run it.

from libc.string cimport memset
from posix.stat cimport stat, struct_stat

cdef extern from "core/parallel.h" nogil:
    """
    #ifdef __APPLE__
    #define st_mtim st_mtimespec
    #define st_ctim st_ctimespec
    #endif
    """
    ctypedef fv_status fv_range_fn(const void *, size_t, size_t, void *) noexcept
    fv_status fv_parallel(fv_range_fn *, const void *job, size_t count, double item_ns, size_t scratch_bytes)

cdef struct stat_job:
    int64_t *out
    const char *paths
    const int64_t *starts


cdef fv_status stat_range(const void *argument, size_t begin, size_t end, void *scratch) noexcept nogil:
    cdef const stat_job *job = <const stat_job *>argument
    cdef struct_stat status
    cdef size_t i
    for i in range(begin, end):
        if stat(job.paths + job.starts[i], &status):
            memset(&status, 0, sizeof(status))
        job.out[5 * i] = status.st_size
        job.out[5 * i + 1], job.out[5 * i + 2] = status.st_mtim.tv_sec, status.st_mtim.tv_nsec
        job.out[5 * i + 3], job.out[5 * i + 4] = status.st_ctim.tv_sec, status.st_ctim.tv_nsec
    return FV_OK


def stat_files(out, bytes paths, starts):
    cdef stat_job job = stat_job(<int64_t *>address(out), paths, <int64_t *>address(starts))
    cdef size_t count = len(out)
    with nogil:
        fv_parallel(stat_range, &job, count, 1000, 0)
