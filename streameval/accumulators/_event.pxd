cimport cython
from libc.math cimport isfinite
from streameval.accumulators._native cimport Int64, is_plain_number, plain_number


@cython.final
cdef class Event:
    cdef public double truth, pred, weight
    cdef public object truth_object, pred_object
    cpdef int read(self, object y_true, object y_pred, object w) except -1
    cpdef object truth_class(self)
    cpdef object pred_class(self)


cdef double LARGEST_WEIGHT
cdef object class_of(double number, object value, str role)
