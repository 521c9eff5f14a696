cimport cython
from streameval.accumulators._binary cimport Binary
from streameval.accumulators._classes cimport are_alike, best_class, check_classes
from streameval.accumulators._event cimport Event
from streameval.accumulators._state cimport State

cdef tuple BITS


@cython.final
cdef class CheckedEvent:
    cdef readonly Event label_event, value_event
    cdef readonly object truth, predicted
    cdef readonly double weight
    cdef readonly bint has_label, has_scalar, has_class_scores, positive, flagged, may_stay_raw
    cdef object layout
    cdef State label_checker, scalar_checker, class_checker
    cdef Binary sides
    cdef bint regression, always_binary, keeps_raw, takes_bits, is_structured
    cdef double threshold
    cpdef int read(self, object y_true, object y_pred, object prediction, object w) except -1
    cpdef int read_unlabelled(self, object stand_in, object y_pred, object prediction,
                              object w) except -1
    cdef int read_structured(self, object y_true, object y_pred, object w) except -1
    cdef int read_scores(self, object y_true, object w) except -1
