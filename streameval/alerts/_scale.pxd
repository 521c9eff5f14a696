cimport cython
from libc.math cimport asin, exp, log, sin, sqrt

cdef double _SMALLEST, _INFINITY, _RIGHT_ANGLE


@cython.final
cdef class Scale:
    cdef readonly double lowest, highest
