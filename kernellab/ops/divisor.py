"""The host's half of `kl::Divisor` in device.cuh."""

import ctypes


class Divisor(ctypes.Structure):
    _fields_ = (
        ("value", ctypes.c_int64),
        ("multiplier", ctypes.c_uint32),
        ("shift", ctypes.c_uint32),
    )


def divisor(value: int) -> Divisor:
    return Divisor(*divisor_fields(value))


def divisor_fields(value: int) -> tuple[int, int, int]:
    """Granlund and Montgomery's round-up method. From 2^31 up, only 64-bit division can use it."""
    shift = (value - 1).bit_length()
    return value, (((1 << shift) - value) << 32) // value + 1, shift


def ceil_div(count: int, by: int) -> int:
    return -(-count // by)
