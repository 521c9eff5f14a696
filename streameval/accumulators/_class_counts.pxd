cimport cython
from streameval.accumulators._base cimport Accumulator
from streameval.accumulators._classes cimport check_classes, scores_by_class, top_class
from streameval.accumulators._event cimport Event
from streameval.accumulators._exact cimport ExactSums
from streameval.accumulators._native cimport Index, Int64, Int64s, plain
from streameval.accumulators._wire cimport ByteReader, ByteWriter


@cython.final
cdef class ClassCounts(Accumulator):
    cdef readonly dict weighted, uses
    cdef dict _units
    cdef object _waiting
    cdef bint takes_scores
    cdef tuple pair_of(self, Event event)
    cdef int put_units(self, tuple pair, object events) except -1
    cdef ExactSums weights_of(self, tuple pair)
    cdef int use(self, tuple pair, Index sign) except -1
