import numpy as np

from samediff.ops import bitwise
from tests.ops.table import Case, integers

SHIFTS = np.array([0, 1, 7, 8, 31, 64, 69, -3])


def digits(value):
    return np.binary_repr(value, 8 * value.itemsize)


def rotated(direction):
    def rotate(value, shift):
        bits = np.roll(list(digits(value)), direction * shift)
        return np.uint64(int("".join(bits), 2)).astype(value.dtype)

    return lambda x, shifts: np.array(list(map(rotate, x, shifts)))


def differing_bits(x, y):
    return sum(a != b for u, v in zip(x, y) for a, b in zip(digits(u), digits(v)))


def any_values(dtype, seed=0):
    return integers(-(2**63), 2**63, 8, seed=seed).astype(dtype)


def reinterpreted(x, dtype):
    parts = x.itemsize // np.dtype(dtype).itemsize
    shape = x.shape[:-1] if not parts else (*x.shape, parts) if parts > 1 else x.shape
    return np.frombuffer(x.tobytes(), dtype).reshape(shape)


CASES = [
    *(
        Case(bitwise.bitcast, reinterpreted, [any_values("int32").reshape(4, 2)], {"dtype": d}, 0)
        for d in ("uint8", "uint32", "int64")
    ),
    *(Case(bitwise.bit_rotl, rotated(-1), [any_values(d), SHIFTS]) for d in ("int8", "uint64")),
    Case(bitwise.bit_rotr, rotated(1), [any_values("int32"), SHIFTS]),
    *(
        Case(bitwise.bits_hamming_distance, differing_bits, [any_values(d), any_values(d, seed=1)])
        for d in ("int16", "int64")
    ),
]
