"""What the C names of `native.pxd` mean when the hot loops run interpreted."""

import struct
from typing import Any, TypeAlias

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
