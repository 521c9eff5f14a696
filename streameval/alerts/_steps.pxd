cimport cython
from streameval.accumulators._native cimport Doubles, Index, Int64, Int64s, plain

cdef Index _ROOM


@cython.final
@cython.no_gc
cdef class RecentSteps:
    cdef readonly Index size
    cdef Index _channels, _width, _newest
    cdef Int64s _times
    cdef Doubles _numbers
    cdef Index _place(self, Index back) except -1
    cdef double _number(self, Index back, Index column) except? -1
    cdef int append(self, Int64 start, Int64 hour, double weight) except -1
    cdef int put(self, Index channel, double expected, double excess) except -1
    cdef Int64 start(self, Index back) except *
    cdef Int64 hour(self, Index back) except *
    cdef double weight(self, Index back) except? -1
    cdef double expected(self, Index back, Index channel) except? -1
    cdef double excess(self, Index back, Index channel) except? -1
    cdef list expectations(self, Index back)
    cdef list excesses(self, Index back)
    cdef Index count_since(self, Int64 start) except -1
    cdef double total_weight(self, Index steps) except? -1
    cdef double _mean(self, Index steps, Index column, double total) except? -1
    cdef double mean_excess(self, Index steps, Index channel) except? -1
    cdef object summary(self, Index steps, object sides)
