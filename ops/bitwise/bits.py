"""Bitwise operators, shifts, rotations and counts. Results have the broadcast shape."""

from samediff.errors import DTypeError
from samediff.graph.composite import composite
from samediff.graph.dtypes import INT64, UINT64, is_integer, unsigned_dtype
from samediff.graph.variable import Axes, SDVariable
from samediff.ops.base.indexing import as_int64
from samediff.ops.base.reductions import reduction
from samediff.ops.primitives import arithmetic
from samediff.ops.primitives.arithmetic import left_shift, right_shift

__all__ = [
    "and_", "bit_rotl", "bit_rotr", "bit_shift", "bit_shift_right", "bits_hamming_distance",
    "left_shift", "left_shift_cyclic", "or_", "right_shift", "right_shift_cyclic", "xor",
]  # fmt: skip

and_, or_, xor = arithmetic.bitwise_and, arithmetic.bitwise_or, arithmetic.bitwise_xor
bit_shift, bit_shift_right = left_shift, right_shift


def _bits_of(x: SDVariable) -> SDVariable:
    """The same bits as an unsigned integer, into which a right shift brings zeros."""
    if not is_integer(x.dtype):
        raise DTypeError(f"only integers have bits to work on, not {x.dtype}")
    return x.astype(unsigned_dtype(x.dtype))


@composite
def bit_rotl(x: SDVariable, shift: SDVariable) -> SDVariable:
    """The bits of `x` rotated `shift` places to the left, in the dtype of `x`.

    >>> bit_rotl(SameDiff().constant(np.uint8(0b1000_0001)), 1).eval().item()
    3
    """
    bits, width = _bits_of(x), 8 * x.dtype.itemsize
    places = (as_int64(shift, "shifts") & (width - 1)).astype(bits.dtype)
    return ((bits << places) | (bits >> (width - places))).astype(x.dtype)


@composite
def bit_rotr(x: SDVariable, shift: SDVariable) -> SDVariable:
    """The bits of `x` rotated `shift` places to the right, in the dtype of `x`."""
    return bit_rotl(x, -as_int64(shift, "shifts"))


left_shift_cyclic, right_shift_cyclic = bit_rotl, bit_rotr


def set_bits(x: SDVariable) -> SDVariable:
    """How many bits of each element are 1, as int64."""
    counts = _bits_of(x).astype(UINT64)
    # Add neighbouring fields of 1, 2 and 4 bits; the product then adds all bytes into the top one.
    for width, mask in [(1, 0x5555555555555555), (2, 0x3333333333333333), (4, 0x0F0F0F0F0F0F0F0F)]:
        counts = (counts & mask) + ((counts >> width) & mask)
    return ((counts * 0x0101010101010101) >> 56).astype(INT64)


@reduction
def bits_hamming_distance(
    x: SDVariable, y: SDVariable, axis: Axes = None, *, keepdims: bool = False
) -> SDVariable:
    """In how many bits x and y differ along `axis` (by default in all), as int64."""
    return set_bits(x ^ y).sum(axis, keepdims=keepdims)
