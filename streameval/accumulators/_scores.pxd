from streameval.accumulators._binary cimport Binary, Cells
from streameval.accumulators._event cimport Event
from streameval.accumulators._native cimport Index


cdef class Scores(Binary):
    cdef readonly Cells totals
    cpdef int put(self, double score, Index side, double weight, Index sign) except -1
    cpdef bint has(self, double score, Index side, double weight) except -1
