from cpython.object cimport PyTypeObject
from streameval.accumulators._base cimport Accumulator
from streameval.accumulators._event cimport Event
from streameval.accumulators._lock cimport Lock
from streameval.accumulators._state cimport State
from streameval.accumulators._native cimport is_plain_number, plain_number

cdef extern from "Python.h":
    ctypedef struct PyMethodDef
    ctypedef struct PyMethodDescrObject:
        PyMethodDef* d_method
    object PyDescr_NewMethod(PyTypeObject* kind, PyMethodDef* method)

cdef object _ONE


cdef inline object owned_by(object kind, object method):
    return PyDescr_NewMethod(<PyTypeObject*>kind, (<PyMethodDescrObject*>method).d_method)


cdef class Sink:
    cdef readonly State _state
    cdef readonly Lock _lock
    cdef readonly object _subject
    cdef public object _shortcut
    cdef Accumulator _only
    cdef Event _event
    cdef int _update(self, object y_true, object y_pred, object w) except -1
    cdef int _check_writable(self) except -1
