from libc.math cimport sqrt
from streameval.accumulators._native cimport Doubles, Index, Int64, plain
from streameval.alerts._tails cimport Tails

cdef double _FAR, _THIN
cdef Index _WEEK, _LEVEL, _VARIANCE, _WOBBLE, _SHARPNESS, _FIELDS


cdef class Expectation:
    cdef readonly Index channels
    cdef readonly list normals
    cdef public bytes familiar
    cdef public Tails tails
    cdef public double weight_cap
    cdef public Int64 fitted_steps, level_steps
    cdef public bint is_learning
    cdef Doubles _fits
    cdef list _offsets
    cpdef double usual(self, Index channel, Int64 hour) except? -1
    cpdef double deviation(self, Index channel, double weight) except? -1
    cdef double sharpness(self, Index channel) except? -1
    cpdef int record(self, double weight, object excess) except -1
