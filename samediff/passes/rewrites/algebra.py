"""Identities of arithmetic that hold for NaN, infinities and signed zeros too."""

import math
from collections.abc import Sequence
from functools import reduce

from samediff.graph.dtypes import is_complex, is_inexact
from samediff.graph.variable import SDVariable, constant
from samediff.ops.primitives import arithmetic as ops
from samediff.ops.primitives.elementary import power, sqrt
from samediff.ops.primitives.elementwise import Elementwise
from samediff.ops.primitives.movement import broadcast, filled, permuted, reshaped, uniform_value
from samediff.ops.primitives.reduction import Contract
from samediff.passes.rewrites.registry import made_by, rewrite

_LARGEST_MULTIPLIED_POWER = 16


def _instead(op: Elementwise, x: SDVariable) -> SDVariable:
    return broadcast(x, op.output.sizes)


def _number(x: SDVariable) -> float | None:
    value = uniform_value(x)
    return None if value is None or is_complex(x.dtype) else value.item()


@rewrite(ops.multiply)
def multiply_by_unit(op: Elementwise) -> SDVariable | None:
    """x * 1 -> x; x * -1 -> -x"""
    for x, factor in (op.args, op.args[::-1]):
        if _number(factor) in (1, -1):
            return _instead(op, x if _number(factor) == 1 else -x)
    return None


@rewrite(ops.divide)
def divide_by_power_of_two(op: Elementwise) -> SDVariable | None:
    x, divisor = op.args[0], _number(op.args[1])
    if not divisor or abs(math.frexp(divisor)[0]) != 0.5 or not 2**-100 < abs(divisor) < 2**100:
        return None
    return _instead(op, x * constant(1 / divisor, x.dtype))


@rewrite(power)
def multiply_out_power(op: Elementwise) -> SDVariable | None:
    """x ** n by squaring, which rounds more often than pow; x ** 0.5 -> sqrt(x), as in NumPy."""
    x, value = op.args[0], uniform_value(op.args[1])
    n = None if value is None or value.imag else value.real.item()
    if n == 0.5:
        return _instead(op, sqrt(x))
    is_whole = n is not None and abs(n) <= _LARGEST_MULTIPLIED_POWER and n == int(n)
    if n is None or not is_whole or (n < 0 and not is_inexact(x.dtype)):
        return None
    # The reciprocal comes first, so that x ** -n overflows no sooner than its true value.
    factors, square = [], 1 / x if n < 0 else x
    for i, bit in enumerate(reversed(f"{abs(int(n)):b}")):
        square = square * square if i else square
        factors += [square] * int(bit)
    return _instead(op, reduce(ops.multiply, factors) if factors else constant(1, x.dtype))


@rewrite(ops.chain_product, ops.chain_quotient, ops.mutual_product)
def drop_zero_test(op: Elementwise) -> SDVariable | None:
    """A constant operand tells in advance whether 0 can meet an infinity or a NaN."""
    g, slope = op.args
    known_g, known_slope = _number(g), _number(slope)
    plain = ops.divide if made_by(op.output, ops.chain_quotient) else ops.multiply
    mutual = made_by(op.output, ops.mutual_product)
    if known_g == 0 or (mutual and known_slope == 0):
        return filled(0, op.output.sizes, g.dtype)
    ordinary = [n is not None and n != 0 and math.isfinite(n) for n in (known_g, known_slope)]
    return plain(g, slope) if any(ordinary) or not is_inexact(g.dtype) else None


@rewrite(ops.chain_product, ops.chain_quotient)
def join_zero_tests(op: Elementwise) -> SDVariable | None:
    """chain(-g, s) -> -chain(g, s), which lets the sign join a later sum."""
    negated = made_by(op.args[0], ops.negative)
    return -op(negated.args[0], op.args[1]) if negated else None


@rewrite(Contract)
def multiply_elementwise(op: Contract) -> SDVariable | None:
    """A product that sums over nothing, as an outer product does, can be inlined like any other."""
    sizes = op.label_sizes([x.sizes for x in op.args])
    if any(size != 1 for label, size in sizes.items() if label not in op.result):
        return None
    if op.scope.step is not None:  # Summed over the steps of its loop, it may yet be a large one.
        return None

    def aligned(x: SDVariable, labels: Sequence[int]) -> SDVariable:
        order = [
            labels.index(label) for label in dict.fromkeys([*op.result, *labels]) if label in labels
        ]
        return reshaped(permuted(x, order), [sizes[n] if n in labels else 1 for n in op.result])

    a, b = map(aligned, op.args, (op.left, op.right))
    if not any(op.exact):
        return a * b
    return (
        ops.mutual_product(a, b)
        if all(op.exact)
        else ops.chain_product(*((a, b) if op.exact[0] else (b, a)))
    )


@rewrite(ops.negative, ops.absolute)
def ignore_negation(op: Elementwise) -> SDVariable | None:
    """--x -> x; |-x| -> |x|"""
    negated = made_by(op.args[0], ops.negative)
    if not negated or op.output.dtype.kind == "u":
        return None
    return negated.args[0] if made_by(op.output, ops.negative) else abs(negated.args[0])


@rewrite(ops.add)
def add_to_no_gradient(op: Elementwise) -> SDVariable | None:
    """0 + g -> g in a backward pass, where the sign of a zero means nothing."""
    for x, other in (op.args, op.args[::-1]):
        if op.backward and _number(other) == 0:
            return _instead(op, x)
    return None


@rewrite(ops.add, ops.subtract)
def add_negation(op: Elementwise) -> SDVariable | None:
    """x + -y -> x - y; x - -y -> x + y; -x + y -> y - x"""
    (a, b), adds = op.args, made_by(op.output, ops.add)
    if negated := made_by(b, ops.negative):
        return a - negated.args[0] if adds else a + negated.args[0]
    negated = made_by(a, ops.negative)
    return b - negated.args[0] if negated and adds else None


@rewrite(ops.Where)
def choose_known(op: Elementwise) -> SDVariable | None:
    condition, a, b = op.args
    known = uniform_value(condition)
    return _instead(op, a if a is b or known else b) if a is b or known is not None else None


@rewrite(ops.real, ops.conjugate)
def real_is_its_own_part(op: Elementwise) -> SDVariable | None:
    return None if is_complex(op.args[0].dtype) else op.args[0]


@rewrite(ops.imag)
def real_has_no_imaginary_part(op: Elementwise) -> SDVariable | None:
    (x,) = op.args
    return None if is_complex(x.dtype) else filled(0, x.sizes, x.dtype)
