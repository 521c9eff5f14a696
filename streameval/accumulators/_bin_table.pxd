cimport cython
from libc.math cimport INFINITY, nextafter
from streameval.accumulators._exact cimport ExactSums
from streameval.accumulators._native cimport (
    ALL_BITS, GOLDEN, GROUP, MANTISSA, MIXED, SIGN, VACANT,
    ByteColumn, DoubleColumn, Index, Int32s, Int64, Int64Column, Word, Words,
    bit_length, bits_of, float_of, plain,
)

cdef Words BLOCKS
cdef DoubleColumn NO_SCORES

ctypedef Index Joins[65]

cdef Word position(double score) noexcept nogil
@cython.locals(joins=Joins)
cdef Index level_for(Words keys, Index start, Index stop, Index max_bins) noexcept nogil
cdef Word bin_id(double score, Index level) noexcept

ctypedef Word Keys[GROUP]
ctypedef Index Offsets[GROUP]


@cython.final
cdef class BinTable:
    cdef Index level, slot_mask
    cdef int hash_shift
    cdef Index max_bins, capacity, used, occupied
    cdef ExactSums weights
    cdef object order
    cdef Words records
    cdef Int32s slots
    cdef int allocate(self, Index capacity) except -1
    cdef inline Index home_of(self, Word key) noexcept
    cdef inline Index slot_of(self, Word key) noexcept
    cdef inline Index claim(self, Word key, Word score_bits) except -1
    cdef Index open_bin(self, Word key, Word score_bits) except -1
    cdef ExactSums weight_sums(self)
    cdef int rebuild(self, Index level, Index capacity) except -1
    cdef int pour(self, Words records, Index used, ExactSums weights, Index level) except -1
    cdef int coarsen(self) except -1
    cdef Index level_with(self, DoubleColumn scores, Index start) except -1
    cdef int make_way(self, DoubleColumn scores) except -1
    cdef bint is_empty(self, Index at) except -1
    @cython.locals(keys=Keys, found=Offsets)
    cdef int count_group(self, const double* scores, const unsigned char* sides, Index size) except -1
    cdef int count_columns(self, ByteColumn sides, DoubleColumn scores) except -1
    cdef inline Index count_known(self, ByteColumn sides, DoubleColumn scores, Index row) noexcept
    cdef int put(self, double score, Index side, double weight, Index sign) except -1
    cdef bint has(self, double score, Index side, double weight) except -1
    cdef int absorb(self, BinTable other) except -1
    cdef Index room_with(self, Index bins) noexcept
    cdef object ordered(self)
