# C types and bit casts. interpreted.py gives the same names their Python meaning.
from libc.string cimport memcpy

ctypedef Py_ssize_t Index
ctypedef long long Int64
ctypedef unsigned long long Word
ctypedef double[::1] Doubles
ctypedef long long[::1] Int64s
ctypedef unsigned long long[::1] Words
ctypedef int[::1] Int32s
ctypedef const double[::1] DoubleColumn
ctypedef const long long[::1] Int64Column
ctypedef const unsigned char[::1] ByteColumn


cdef inline Word bits_of(double value) noexcept:
    cdef Word bits
    memcpy(&bits, &value, 8)
    return bits


cdef inline double float_of(Word bits) noexcept:
    cdef double value
    memcpy(&value, &bits, 8)
    return value


cdef inline object plain(object array):
    return array
