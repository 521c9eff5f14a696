cimport cython
from libc.math cimport hypot, log
from streameval.accumulators._native cimport Index
from streameval.alerts._cusum cimport Evidence
from streameval.alerts._expectation cimport Expectation
from streameval.alerts._steps cimport RecentSteps

cdef double _LOWEST_THRESHOLD, _UNFAMILIAR_MARGIN, _NEARLY_ALL, _MOST_FOR_A_COUNT
cdef Index _MOST_FREEDOM, _WEEK


@cython.final
cdef class Watch:
    cdef readonly list sides
    cdef readonly object alarm
    cdef Index run
    cdef Expectation _baseline
    cdef RecentSteps _recent
    cdef list _evidence
    cdef object judge(self, double risk, double level_error)
