from streameval.accumulators.base cimport Accumulator
from streameval.accumulators.event cimport Event
from streameval.accumulators.lock cimport Lock
from streameval.accumulators.state cimport State


cdef class Sink:
    cdef readonly State _state
    cdef readonly Lock _lock
    cdef readonly object _subject
    cdef public object _shortcut
    cdef Accumulator _only
    cdef Event _event
    cdef int _check_writable(self) except -1
