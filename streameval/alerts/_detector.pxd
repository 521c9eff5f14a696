cimport cython
from libc.math cimport sqrt
from streameval.accumulators._native cimport Index, Int64
from streameval.alerts._expectation cimport Expectation
from streameval.alerts._steps cimport RecentSteps
from streameval.alerts._watch cimport Watch

cdef double _LEVEL_ERRORS, _CUSUM_SHARE, _INFINITY
cdef Index _STEPS_IN_DOUBT


@cython.final
cdef class Detector:
    cdef readonly object baseline
    cdef readonly list sides
    cdef Expectation _expectation
    cdef RecentSteps _recent
    cdef Watch _worse, _better
    cdef object _accepted_steps, _ranked
    cdef Int64 _calm_steps
