cimport cython
from streameval.accumulators.base cimport Accumulator
from streameval.accumulators.event cimport Event
from streameval.accumulators.exact cimport ExactSums
from streameval.accumulators.native cimport Index
from streameval.accumulators.wire cimport Reader, Writer


@cython.final
cdef class ClassCounts(Accumulator):
    cdef readonly dict units, weighted, uses
    cdef bint takes_scores
    cdef tuple pair_of(self, Event event)
    cdef int put_units(self, tuple pair, object events) except -1
    cdef ExactSums weights_of(self, tuple pair)
    cdef int use(self, tuple pair, Index sign) except -1
