cimport cython
from streameval.accumulators._bin_table cimport level_for, position
from streameval.accumulators._native cimport (
    Doubles, Index, Int64Column, Int64s, Word, Words, bit_length, plain,
)

cdef double _INFINITY, _NAN


@cython.final
cdef class ManyScores:
    cdef Int64Column sizes
    cdef Int64s starts
    cdef Doubles scores
    cdef object _scores
    cdef list _tables
    cdef int sort(self) except -1
    cdef Index _count_below(self, Index side, double threshold) noexcept


@cython.final
cdef class ManyBins:
    cdef readonly Index groups
    cdef Int64Column sizes
    cdef Int64s bounds, _levels
    cdef Doubles negative, positive, scores
    cdef Words _ids
    cdef object _spec, _columns, _id_column
    cdef Index _add_distinct(self, ManyScores source, Index group, Index start) noexcept nogil
    cdef Index _coarsen(self, Index group, Index start, Index stop, Index max_bins) noexcept nogil
