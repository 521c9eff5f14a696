from libc.math cimport log1p
from streameval.accumulators._native cimport DoubleColumn, Index, plain
from streameval.accumulators._ranks cimport Ranks

cdef double precision_in(
    double hits, double flagged, double positive, double negative, double step, Index mixed
) noexcept
cdef double total(object column, object weighted) except? -1
