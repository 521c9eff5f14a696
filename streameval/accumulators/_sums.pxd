cimport cython
from libc.math cimport isfinite, log, log1p
from streameval.accumulators._binary cimport Binary, Cells
from streameval.accumulators._event cimport Event
from streameval.accumulators._exact cimport ExactSums
from streameval.accumulators._measures cimport Measure
from streameval.accumulators._native cimport DoubleColumn, Doubles, Index, is_bit, plain
from streameval.accumulators._wire cimport ByteReader, ByteWriter

cdef Index ABSOLUTE, SQUARED, SIGNED, SQUARED_LOG, PINBALL, PERCENT, SYMMETRIC, LOG, BRIER
cdef double LARGEST, EPSILON

cpdef int check_numbers(Event event) except -1
cdef double capped(double term) noexcept
cdef double product_error(double left, double right) noexcept


cdef class Sums(Binary):
    cdef readonly ExactSums sums
    cdef readonly Cells totals
    cdef bint takes_probabilities
    cdef double truth, pred
    cdef Measure measure
    cdef int load(self, Event event) except -1
    cdef bint fits(self, double truth, double pred, double weight) noexcept
    cdef int put(self, double truth, double pred, double weight, Index sign) except -1
    cdef bint has(self, double truth, double pred, double weight) except -1


@cython.final
cdef class Losses(Sums):
    cdef Index loss
    cdef double quantile
    cdef inline double loss_of(self, double truth, double pred) noexcept


@cython.final
cdef class Ratios(Sums):
    pass


@cython.final
cdef class Moments(Sums):
    cdef int add_product(self, Index at, double left, double right) except -1


@cython.final
cdef class Calibration(Sums):
    cdef Index n_bins
    cdef Index bin_of(self, double probability) noexcept
