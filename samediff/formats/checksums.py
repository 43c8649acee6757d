"""Joining CRC-32 checksums, so that the parts of an array can be checked side by side.

A checksum is a polynomial over GF(2), with the coefficient of x**0 in its highest bit.
"""

from __future__ import annotations

from functools import lru_cache

_MODULUS = 0xEDB88320
_ONE, _X_TO_THE_8 = 1 << 31, 1 << 23


def joined_crc32(first: int, second: int, second_length: int) -> int:
    """The checksum of two runs of bytes, from that of each.

    >>> from zlib import crc32
    >>> joined_crc32(crc32(b"same"), crc32(b" diff"), 5) == crc32(b"same diff")
    True
    """
    return _product(_shift(second_length), first) ^ second


@lru_cache(256)
def _shift(length: int) -> int:
    """x ** (8 * length)"""
    if length == 0:
        return _ONE
    half = _shift(length // 2)
    return _product(_product(half, half), _X_TO_THE_8 if length % 2 else _ONE)


def _product(a: int, b: int) -> int:
    total = 0
    for bit in reversed(range(32)):
        total ^= b if a >> bit & 1 else 0
        b = (b >> 1) ^ (_MODULUS if b & 1 else 0)
    return total
