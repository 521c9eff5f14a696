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


# Written out, the eight bytes become one move on a little-endian machine.
cdef inline void write_double(bytearray data, Index at, double value) noexcept:
    cdef unsigned char* to = <unsigned char*>PyByteArray_AS_STRING(data) + at
    cdef Word bits = bits_of(value)
    to[0], to[1], to[2], to[3] = bits, bits >> 8, bits >> 16, bits >> 24
    to[4], to[5], to[6], to[7] = bits >> 32, bits >> 40, bits >> 48, bits >> 56


cdef inline double unpack(const unsigned char* at) noexcept nogil:
    return float_of(
        <Word>at[0] | <Word>at[1] << 8 | <Word>at[2] << 16 | <Word>at[3] << 24
        | <Word>at[4] << 32 | <Word>at[5] << 40 | <Word>at[6] << 48 | <Word>at[7] << 56
    )


cdef inline double read_double(bytearray data, Index at) noexcept:
    return unpack(<unsigned char*>PyByteArray_AS_STRING(data) + at)


cdef inline double double_in(ByteColumn data, Index at) noexcept nogil:
    return unpack(&data[at])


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
