cimport cython
from libc.math cimport isfinite
from streameval.accumulators._items cimport (
    check_same_type, is_collection, read_predicted, read_relevant,
)
from streameval.accumulators._native cimport Int64, is_plain_number, plain_number


@cython.final
cdef class Event:
    cdef public double truth, pred, weight
    cdef public object truth_object, pred_object
    cdef public int form
    cdef public bint is_labelled
    cdef inline int read_weight(self, object w) except -1
    cpdef int read(self, object y_true, object y_pred, object w) except -1
    cpdef object truth_class(self)
    cpdef object pred_class(self)


cdef double LARGEST_WEIGHT, _NAN
cdef bint are_plain_scores(dict scores) except -1
cdef object class_of(double number, object value, str role)
cpdef object read_class(object value, str role)
cpdef object read_number(object value, str role)
cpdef object read_scalar(object value, str role)
cpdef object read_prediction(object value)
