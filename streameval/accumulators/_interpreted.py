"""What the C names of `_native.pxd` mean when the hot loops run interpreted."""

import struct
from typing import Any, TypeAlias

ALL_BITS = 0xFFFFFFFFFFFFFFFF
SIGN = 0x8000000000000000
MANTISSA = 0x000FFFFFFFFFFFFF
GOLDEN = 0x9E3779B97F4A7C15
# Two NaN patterns, which no score has.
MIXED = 0x7FF8000000000001
VACANT = 0x7FF8000000000002
# How many events a histogram looks up at once. Each takes one bit of a Word.
GROUP = 32

Index: TypeAlias = int
Int64: TypeAlias = int
Word: TypeAlias = int
Doubles: TypeAlias = Any
Int64s: TypeAlias = Any
Words: TypeAlias = Any
Int32s: TypeAlias = Any
DoubleColumn: TypeAlias = Any
Int64Column: TypeAlias = Any
ByteColumn: TypeAlias = Any


def bits_of(value: float) -> int:
    return int.from_bytes(struct.pack("<d", value), "little")


def float_of(bits: int) -> float:
    return float(struct.unpack("<d", struct.pack("<Q", bits))[0])


def plain(array: Any) -> Any:
    """A view whose items are Python numbers, which neither overflow nor warn as numpy's do."""
    return memoryview(array)


def is_plain_number(value: Any) -> bool:
    """A bool, a float (perhaps not finite) or a small int."""
    return isinstance(value, bool | float) or (type(value) is int and -99999 < value < 99999)


def plain_number(value: Any) -> float:
    return float(value)


def bit_length(value: int) -> int:
    return value.bit_length()


def is_bit(value: float) -> bool:
    return value in (0.0, 1.0)
