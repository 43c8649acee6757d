"""AVX-512 instructions that LLVM does not choose by itself, for any number of lanes."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from samediff.compiler.llvm.elementary.floats import width
from samediff.compiler.llvm.values import Value
from samediff.graph.dtypes import FLOAT32, INT32, DataType

TABLE_SIZE = 16

_CURRENT_ROUNDING = 4
_POSITIVE_OR_NAN = 0b1100


def scale(x: Value, exponent: Value) -> Value:
    """x * 2**floor(exponent)"""
    return _elementwise("scalef", x.builder.matched(x, exponent))


def exponent(x: Value) -> Value:
    """floor(log2(|x|)), which is infinite for 0 and infinity."""
    return _elementwise("getexp", [x])


def significand(x: Value) -> Value:
    """x scaled into [1, 2). It is 1 for 0 and infinity, and NaN below 0."""
    return _elementwise("getmant", [x], _POSITIVE_OR_NAN)


def look_up(table: Sequence[float], index: Value, dtype: DataType) -> Value:
    """table[index % TABLE_SIZE], as a permutation of registers."""
    b, lanes = index.builder, 64 // dtype.itemsize

    def permute(places: Value) -> Value:
        first = b.vector(table[:lanes], dtype)
        if dtype == FLOAT32:
            return b.pure_call("llvm.x86.avx512.permvar.sf.512", dtype, lanes, first, places)
        second = b.vector(table[lanes:], dtype)
        return b.pure_call("llvm.x86.avx512.vpermi2var.pd.512", dtype, lanes, first, places, second)

    return _in_registers(lanes, permute, [index])


def _elementwise(name: str, operands: Sequence[Value], *options: int) -> Value:
    x = operands[0]
    register_bits = min(max(x.lanes * width(x), 128), 512)
    instruction = partial(_unmasked, name, options)
    return _in_registers(register_bits // width(x), instruction, operands)


def _unmasked(name: str, options: Sequence[int], *operands: Value) -> Value:
    x, b = operands[0], operands[0].builder
    register_bits = x.lanes * width(x)
    every_lane = b.constant(-1, np.dtype("int16" if x.lanes == 16 else "int8"))
    arguments = [*operands, *(b.constant(n, INT32) for n in options), x.like(0), every_lane]
    if register_bits == 512:
        arguments.append(b.constant(_CURRENT_ROUNDING, INT32))
    suffix = f"{'ps' if x.dtype == FLOAT32 else 'pd'}.{register_bits}"
    return b.pure_call(f"llvm.x86.avx512.mask.{name}.{suffix}", x.dtype, x.lanes, *arguments)


def _in_registers(
    lanes: int, instruction: Callable[..., Value], operands: Sequence[Value]
) -> Value:
    """Apply an instruction that takes exactly `lanes` lanes to operands of any width."""
    given = operands[0].lanes
    if given == lanes:
        return instruction(*operands)
    if given == 1:
        return instruction(*(x.spread(lanes) for x in operands)).lane(0)
    places = list(range(given))
    if given < lanes:
        repeated = places * (lanes // given)
        return instruction(*(x.shuffle(repeated) for x in operands)).shuffle(places)
    low, high = (
        _in_registers(lanes, instruction, [x.shuffle(half) for x in operands])
        for half in (places[: given // 2], places[given // 2 :])
    )
    return low.shuffle(places, high)
