cimport cython
from streameval.accumulators._native cimport (
    Doubles, Index, Int64, Int64s, Word, bit_length, bits_of, float_of, plain,
)

cdef Index BLOCK
cdef double EMPTY

cdef double just_above(double score) noexcept


@cython.final
cdef class SortedScores:
    cdef readonly Index size
    cdef Index blocks, room, depth, found
    cdef bint weighted
    cdef Doubles values, weights, tops
    cdef Int64s starts, sizes, tree
    cdef int index_blocks(self) except -1
    cdef inline Index block_of(self, double score) noexcept
    cdef inline Index offset_in(self, Index block, double score) noexcept
    cdef inline Index before(self, Index block) noexcept
    cdef inline void resize(self, Index block, Index change) noexcept
    cdef Index below(self, double score) noexcept
    cdef Int64 doubled_rank(self, double score) noexcept
    cdef int insert(self, double score, double weight) except -1
    cdef int split(self, Index block) except -1
    cdef Index find(self, double score, double weight) noexcept
    cdef int remove(self, double score, double weight) except -1
