# C types, literals and bit casts. _interpreted.py gives the same names their Python meaning.
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongAndOverflow
from libc.string cimport memcpy

cdef extern from "Python.h":
    bint PyBool_Check(object value)

cdef extern from *:
    const unsigned long long ALL_BITS "0xFFFFFFFFFFFFFFFFULL"
    const unsigned long long SIGN "0x8000000000000000ULL"
    const unsigned long long MANTISSA "0x000FFFFFFFFFFFFFULL"
    const unsigned long long GOLDEN "0x9E3779B97F4A7C15ULL"
    const unsigned long long MIXED "0x7FF8000000000001ULL"
    const unsigned long long VACANT "0x7FF8000000000002ULL"

cdef enum:
    GROUP = 32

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


cdef inline Word bits_of(double value) noexcept nogil:
    cdef Word bits
    memcpy(&bits, &value, 8)
    return bits


cdef inline double float_of(Word bits) noexcept nogil:
    cdef double value
    memcpy(&value, &bits, 8)
    return value


cdef inline object plain(object array):
    return array


cdef inline bint is_plain_number(object value) noexcept:
    cdef int overflow
    if PyBool_Check(value) or type(value) is float:
        return True
    if type(value) is int:
        return -99999 < PyLong_AsLongAndOverflow(value, &overflow) < 99999 and not overflow
    return isinstance(value, float)


cdef inline double plain_number(object value) noexcept:
    cdef int overflow
    cdef double[2] sides = [0.0, 1.0]
    # Looking the answer up spares a branch that no CPU could predict.
    if PyBool_Check(value):
        return sides[value is True]
    if type(value) is int:
        return PyLong_AsLongAndOverflow(value, &overflow)
    return PyFloat_AS_DOUBLE(value)


cdef inline Index bit_length(Word value) noexcept nogil:
    # A double's exponent gives it, once the bit below the highest is cleared so it cannot round up.
    cdef double highest = <long long>((value & ~(value >> 1)) >> 1)
    return (bits_of(highest) >> 52) - 1021 if value > 1 else value


cdef inline bint is_bit(double value) noexcept:
    # One comparison, which comes out the same for 0 and for 1.
    return value * (value - 1.0) == 0.0
