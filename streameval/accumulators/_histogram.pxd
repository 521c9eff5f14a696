cimport cython
from streameval.accumulators._exact cimport ExactSums
from streameval.accumulators._native cimport (
    ByteColumn, DoubleColumn, Doubles, Index, Int32s, Int64, Int64Column, Word, Words,
    Int64s, bit_length, bits_of, float_of, is_bit, plain,
)
from streameval.accumulators._scores cimport Scores
from streameval.accumulators._wire cimport Reader, Writer

cdef Words BLOCKS
cdef DoubleColumn NO_SCORES

cdef extern from *:
    const Word ALL_BITS "0xFFFFFFFFFFFFFFFFULL"
    const Word SIGN "0x8000000000000000ULL"
    const Word MANTISSA "0x000FFFFFFFFFFFFFULL"
    const Word GOLDEN "0x9E3779B97F4A7C15ULL"
    const Word MIXED "0x7FF8000000000001ULL"
    const Word VACANT "0x7FF8000000000002ULL"

cdef Word position(double score) noexcept
cdef Word bin_id(double score, Index level) noexcept


@cython.final
cdef class ScoreHistogram(Scores):
    cdef readonly Index level
    cdef readonly Index occupied
    cdef Index max_bins, capacity, used, slot_mask
    cdef int hash_shift
    cdef Words records
    cdef Int32s slots
    cdef ExactSums weights
    cdef object order
    cdef int allocate(self, Index capacity) except -1
    cdef inline Index slot_of(self, Word key) noexcept
    cdef inline Index claim(self, Word key, Word score_bits) except -1
    cdef Index open_bin(self, Word key, Word score_bits) except -1
    cdef ExactSums weight_sums(self)
    cdef int rebuild(self, Index level, Index capacity) except -1
    cdef int pour(self, Words records, Index used, ExactSums weights, Index level) except -1
    cdef int coarsen(self) except -1
    cdef Index level_with(self, DoubleColumn scores, Index start) except -1
    cdef bint is_empty(self, Index at) except -1
    cdef inline Index add_known(self, ByteColumn sides, DoubleColumn scores, Index row) noexcept
