cimport cython
from streameval.accumulators._base cimport Accumulator
from streameval.accumulators._event cimport Event
from streameval.accumulators._native cimport Doubles, Index, Word, bits_of, float_of, plain
from streameval.accumulators._scores cimport Scores

cdef Index POSITIVE, OUTCOME, PREDICTION, WIDTH, FEW


@cython.final
@cython.no_gc
cdef class RawEvents:
    cdef bytearray data
    cdef readonly Index size
    cdef Index roles
    cdef int reserve(self, Index more) except -1
    cdef int append(self, Index kind, double score) except -1
    cdef int extend(self, bytes records) except -1
    cdef bytes records(self)
    cdef inline double score_at(self, Index at) noexcept
    cdef int pour(self, Index role, tuple parts) except -1
    cdef int pour_each(self, Index role, Accumulator part) except -1
    cdef tuple columns(self, Index role)
    cdef int check(self, object judge) except -1
