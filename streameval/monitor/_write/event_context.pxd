cimport cython
from cpython.datetime cimport timedelta_days, timedelta_microseconds, timedelta_seconds
from libc.math cimport llrint
from streameval.accumulators._native cimport Index, Int64

cdef object _EPOCH, _NAIVE_EPOCH, _ABSENT, _subtract, _from_text
cdef object _DATETIME, _NUMPY_TIME, _NUMPY_INTEGER, _MOST_SECONDS


@cython.final
cdef class EventTimes:
    cdef object _zone
    cdef Int64 _latest
    cdef Int64 micros(self, object t) except *
    cdef Int64 _unchecked(self, object t) except *


cdef Int64 _length(object delta) except *


@cython.final
cdef class EventSlices:
    cdef object _slicing
    cdef tuple _columns
    cdef dict _names, _crossed
    cdef Index _remembered
    cdef list names(self, object by)
    cdef object name_of(self, object value)
    cdef object _name_in(self, dict by, object part)
    cdef object _cross(self, dict by, tuple parts)
    cdef int _make_room(self) except -1
