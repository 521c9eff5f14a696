cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING
from streameval.accumulators._base cimport Accumulator
from streameval.accumulators._event cimport Event
from streameval.accumulators._many_scores cimport ManyScores
from streameval.accumulators._native cimport (
    ByteColumn, DoubleColumn, Doubles, Index, Int64Column, Int64s, Word, bits_of, float_of, plain,
)
from streameval.accumulators._scores cimport Scores

cdef Index POSITIVE, OUTCOME, PREDICTION, FEW

cdef enum:
    WIDTH = 9


cdef inline Index read_byte(bytearray data, Index at) noexcept:
    return (<unsigned char*>PyByteArray_AS_STRING(data))[at]


cdef inline void write_byte(bytearray data, Index at, Index value) noexcept:
    (<unsigned char*>PyByteArray_AS_STRING(data))[at] = value


# Through a pointer, the C compiler makes one move of the eight.
cdef inline void write_double(bytearray data, Index at, double value) noexcept:
    cdef unsigned char* start = <unsigned char*>PyByteArray_AS_STRING(data)
    cdef Word bits = bits_of(value)
    cdef Index byte
    for byte in range(8):
        start[at + byte] = (bits >> (8 * byte)) & 255


cdef inline double read_double(bytearray data, Index at) noexcept:
    cdef unsigned char* start = <unsigned char*>PyByteArray_AS_STRING(data)
    cdef Word bits = 0
    cdef Index byte
    for byte in range(8):
        bits |= <Word>start[at + byte] << (8 * byte)
    return float_of(bits)


@cython.final
cdef class UnbinnedRows:
    cdef ByteColumn kinds
    cdef DoubleColumn scores
    cdef Int64Column order


@cython.final
@cython.no_gc
cdef class UnbinnedEvents:
    cdef bytearray data
    cdef readonly Index size
    cdef Index roles
    cdef int reserve(self, Index more) except -1
    cdef inline int append(self, Index kind, double score) except -1
    cdef int extend(self, bytes records) except -1
    cdef int absorb(self, UnbinnedEvents other) except -1
    cdef bytes records(self)
    cdef inline double score_at(self, Index at) noexcept
    cdef int pour(self, Index role, tuple parts) except -1
    cdef int pour_into(self, Index role, Accumulator part) except -1
    cdef tuple columns(self, Index role)
    cdef int check(self, object checker) except -1


cpdef ManyScores sorted_together(list groups, Index role)
