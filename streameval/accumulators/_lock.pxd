cimport cython


@cython.final
cdef class Lock:
    cdef bint held
    cdef object mutex
    cpdef int enter(self) except -1
    cpdef int leave(self) except -1
