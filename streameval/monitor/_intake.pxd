cimport cython
from libc.math cimport llrint
from streameval.accumulators._native cimport Index, Int64
from streameval.monitor._cell cimport Cell
from streameval.monitor._reading cimport Reading
from streameval.monitor._turns cimport Turns


@cython.final
cdef class Lane:
    cdef Int64 start, end
    cdef object model
    cdef Cell everything
    cdef list slices


cdef class Intake:
    cdef readonly Turns _lock
    cdef public object _engine, _observer
    cdef public double _commit_due
    cdef public list _queue
    cdef object model, timezone
    cdef tuple columns
    cdef dict lanes, classes
    cdef Lane lane
    cdef Reading reading
    cdef bint counting, whole, crossed, waits, durable, usable
    cdef Int64 latest, number, boundary, horizon, complete, late, budget, wall_limit
    cdef Int64 micros(self, object t) except? -1
    cdef list slice_names(self, object by)
    cdef int take(self, object y_true, object y_pred, object prediction, object w, object t,
                  object by, object models) except -1
    cdef int add(self, Reading reading, object model, Int64 position, list names) except -1
    cdef int after(self, Int64 reached) except -1
    cdef bint is_familiar(self, Reading reading) except -1
