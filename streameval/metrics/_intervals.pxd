from libc.math cimport erf, exp, sqrt, tan

cdef double _NAN, _PI

cpdef double student(double z, double freedom) noexcept
cpdef (double, double) wilson(double share, double trials, double z) noexcept
cpdef (double, double) score_interval(
    double share, double variance, double trials, double z
) noexcept
cpdef (double, double) logit_interval(
    double share, double variance, double trials, double z
) noexcept
