cimport cython
from libc.math cimport log1p, sqrt
from streameval.accumulators._native cimport Index

cdef double[4] _HALF_SHIFTS, _HEAD_STARTS
cdef double _DISCOUNT
cdef Index _FIRST_LARGE


@cython.final
@cython.no_gc
cdef class Evidence:
    cdef Index channel, sign, run
    cdef double margin, relative_margin, strongest
    cdef double sums[4]
    cdef Index runs[4]
    cdef bint is_idle(self, double z, double tolerance, double sharpness) noexcept
    cdef double add(
        self, double z, double tolerance, double sharpness, double freedom, double surprise
    ) except? -1
