from streameval.accumulators._event cimport Event
from streameval.accumulators._native cimport Index

cdef dict _SETS
cdef Index _FEW_CLASSES

cpdef int check_classes(object known, object arriving) except -1
cpdef bint are_alike(dict scores, object example) except -1
cpdef dict scores_by_class(Event event, tuple labels)
cpdef object best_class(dict scores)
cpdef object top_class(dict scores)
cdef frozenset _set_of(tuple labels)
