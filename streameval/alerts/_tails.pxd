cimport cython
from libc.math cimport log, pow
from streameval.accumulators._native cimport Index, Int64

cdef double _FAR, _BIN, _DECAY, _NEAR_STEPS, _UNSEEN, _LEAST_SURPRISE, _UNSEEN_SILENCES
cdef Index _LONGEST_ODD_SILENCE


@cython.final
@cython.no_gc
cdef class Tails:
    cdef public Int64 steps
    cdef Int64 _silences, _silent_run
    cdef dict _counts
    cdef int note_silence(self, bint silent) noexcept
    cdef bint is_silent(self) noexcept
    cdef double surprise(self, Index channel, Index sign, double z) except? -1
