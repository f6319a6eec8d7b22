# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False, auto_pickle=False
"""Bindings to csrc/. Those for pictures check their arrays. The rest trust the modules beside this one to."""

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

import numpy as np

from foveal.errors import FovealError


cdef extern from "foveal.h" nogil:
    ctypedef enum fv_status:
        FV_OK
        FV_INVALID
        FV_NO_MEMORY
    ctypedef enum fv_isa:
        FV_ISA_COUNT
    void fv_set_threads(int count)
    int fv_threads()
    const char *fv_isa_name(fv_isa isa)
    bint fv_isa_supported(fv_isa isa)
    fv_isa fv_active_isa()
    fv_status fv_use_isa(fv_isa isa)


cdef int check(fv_status status, str invalid) except -1:
    if status == FV_NO_MEMORY:
        raise MemoryError()
    if status != FV_OK:
        raise FovealError(invalid)
    return 0


def set_threads(int count):
    fv_set_threads(count)


def threads():
    return fv_threads()


def supported_isas():
    return {fv_isa_name(<fv_isa>isa).decode(): isa for isa in range(<int>FV_ISA_COUNT) if fv_isa_supported(<fv_isa>isa)}


def active_isa():
    return fv_isa_name(fv_active_isa()).decode()


def use_isa(int isa):
    check(fv_use_isa(<fv_isa>isa), "this processor lacks that instruction set")


include "_arrays.pxi"
include "_files.pxi"
include "_images.pxi"
include "_losses.pxi"
include "_mesh.pxi"
include "_net.pxi"
include "_strokes.pxi"
include "_lists.pxi"
