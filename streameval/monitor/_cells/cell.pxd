cimport cython
from streameval.accumulators._native cimport Index, Int64
from streameval.accumulators._state cimport State
from streameval.accumulators._wire cimport ByteReader, ByteWriter
from streameval.monitor._cells.parts cimport Part
from streameval.monitor._cells.unbinned cimport UnbinnedEvents, UnbinnedRows
from streameval.monitor._cells.checked_event cimport CheckedEvent

cdef Index POSITIVE, OUTCOME, PREDICTION, FLAGGED, MOST_RAW
cdef Index CLASSES_AT, OUTCOMES_AT, SCALARS_AT, SUMMARY_AT, OTHERS_AT


@cython.final
@cython.no_gc
cdef class Cell:
    cdef tuple parts
    cdef tuple states
    cdef readonly UnbinnedEvents raw
    cdef readonly Int64 n, n_positive, n_predictions, flagged, changes
    cpdef object state(self, Index at)
    cpdef bint is_raw(self, Index role) except -1
    cdef object made(self, Index at)
    cdef int settle(self, Index roles) except -1
    cdef inline int limit_raw(self, Index most) except -1
    cdef inline int count(self, Index kind) noexcept
    cdef int feed(self, CheckedEvent checked, Index roles, Index first) except -1
    cdef int add_complete(self, CheckedEvent checked) except -1
    cpdef int add_outcome(self, CheckedEvent checked) except -1
    cpdef int remove_outcome(self, CheckedEvent checked) except -1
    cpdef int merge(self, Cell other) except -1
