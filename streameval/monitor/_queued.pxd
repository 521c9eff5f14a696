cimport cython
from streameval.accumulators._native cimport Index
from streameval.monitor._reading cimport Reading


@cython.final
cdef class Queue:
    cdef object layout, catalog
    cdef list fields
    cdef dict truths
    cdef int note_outputs(self, dict outputs, object model, Reading reading) except -1
    cdef int add_prediction(self, object id, object time, list names, dict readings) except -1
    cdef int add_label(self, object id, object time, object y_true) except -1
    cdef object truth_of(self, object y_true)
    cdef object to_events(self)
