from streameval.accumulators.event cimport Event
from streameval.accumulators.native cimport Int64
from streameval.accumulators.state cimport State
from streameval.accumulators.wire cimport Reader, Writer


cdef class Holder:
    cdef State state
    cdef readonly bint timed
    cdef readonly Int64 origin, now, late
    cdef int put(self, Event event, Int64 tick) except -1
    cpdef int advance(self, Int64 tick) except -1
    cpdef State current(self)
    cpdef double unit(self) except -1
