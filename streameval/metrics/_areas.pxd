from libc.math cimport log1p
from streameval.accumulators._many_scores cimport ManyBins
from streameval.accumulators._native cimport DoubleColumn, Doubles, Index, plain
from streameval.accumulators._ranks cimport Ranks
from streameval.metrics._intervals cimport logit_interval

ctypedef (double, double, double, double) Measure

cdef double _NAN

cdef double total(object column, object weighted) except? -1
cpdef object estimates_of_many(ManyBins many, bint is_roc, object name, double z)
cdef Measure measure_group(ManyBins many, Index group, bint is_roc) noexcept nogil
cdef Measure roc_auc_in(
    DoubleColumn negative, DoubleColumn positive, DoubleColumn scores, Index start, Index stop,
    double negatives, double positives, double negative_share, double positive_share,
) noexcept nogil
cdef double precision_in(
    double hits, double flagged, double positive, double negative, double step, Index mixed
) noexcept nogil
cdef Measure average_precision_in(
    DoubleColumn negative, DoubleColumn positive, DoubleColumn scores, Index start, Index stop,
    double positives, double negative_step, double step,
) noexcept nogil
