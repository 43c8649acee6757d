"""Complex ops as real ops on their two parts. What has no rule here is left to NumPy."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

from samediff.graph.dtypes import is_complex, real_dtype
from samediff.graph.function import DifferentialFunction
from samediff.graph.variable import SDVariable, constant
from samediff.ops.primitives import arithmetic as ops
from samediff.ops.primitives.arithmetic import complex_, where
from samediff.ops.primitives.elementary import cos, exp, hypot, sin
from samediff.ops.primitives.elementwise import Cast, Elementwise
from samediff.ops.primitives.indexing import Gather, Scatter
from samediff.ops.primitives.movement import Movement, OverlapAdd, broadcast
from samediff.ops.primitives.reduction import Contract, RunningSum, Sum
from samediff.passes.rewrites.registry import made_by, rewrite


def _complex_rule(*kinds: Any) -> Callable[[Callable[..., Any]], Any]:
    """A rule for ops on complex operands. It gets the op, then the two parts of each operand."""

    def register(rule: Callable[..., Any]) -> Any:
        @rewrite(*kinds)
        @wraps(rule)
        def on_parts(op: DifferentialFunction) -> Any:
            if not is_complex(op.args[0].dtype):
                return None
            return rule(op, *(part for z in op.args for part in (z.real, z.imag)))

        return on_parts

    return register


@rewrite(ops.real, ops.imag)
def take_part(op: Elementwise) -> SDVariable | None:
    pair = made_by(op.args[0], complex_)
    return broadcast(pair.args[op.op_name == "imag"], op.output.sizes) if pair else None


@rewrite(
    Movement,
    Gather,
    Scatter,
    Sum,
    RunningSum,
    OverlapAdd,
    ops.Where,
    ops.add,
    ops.subtract,
    ops.negative,
)
def apply_to_each_part(op: DifferentialFunction) -> SDVariable | None:
    """These ops never mix the parts."""
    if not is_complex(op.output.dtype) or getattr(op, "mode", "") in ("maximum", "minimum"):
        return None
    parts = (
        op(*[part(x) if is_complex(x.dtype) else x for x in op.args])
        for part in (ops.real, ops.imag)
    )
    return complex_(*parts)


@rewrite(Cast)
def cast_parts(op: Cast) -> SDVariable | None:
    (x,), dtype = op.args, real_dtype(op.dtype)
    if not is_complex(op.dtype):
        return None
    return complex_(
        x.real.astype(dtype), x.imag.astype(dtype) if is_complex(x.dtype) else constant(0, dtype)
    )


@_complex_rule(ops.conjugate)
def conjugate_parts(op: Any, a: SDVariable, b: SDVariable) -> SDVariable:
    return complex_(a, -b)


@_complex_rule(ops.multiply, Contract)
def multiply_parts(
    op: Any, a: SDVariable, b: SDVariable, c: SDVariable, d: SDVariable
) -> SDVariable:
    return complex_(op(a, c) - op(b, d), op(a, d) + op(b, c))


@_complex_rule(ops.divide)
def divide_parts(op: Any, a: SDVariable, b: SDVariable, c: SDVariable, d: SDVariable) -> SDVariable:
    """Smith's method, as in NumPy: it divides by the larger part first, so nothing overflows."""
    flat = abs(c) >= abs(d)
    large, small, p, q = where(flat, c, d), where(flat, d, c), where(flat, a, b), where(flat, b, a)
    ratio = where(large == 0, small, small / large)
    scale = where(large == 0, abs(large), large + small * ratio)
    across = (q - p * ratio) / scale
    return complex_((p + q * ratio) / scale, where(flat, across, -across))


@rewrite(ops.chain_product, ops.chain_quotient, ops.mutual_product)
def guard_whole_numbers(op: Elementwise) -> SDVariable | None:
    g, slope = op.args
    if not is_complex(g.dtype):
        return None
    zero = (g == 0) | (slope == 0) if made_by(op.output, ops.mutual_product) else g == 0
    return where(zero, 0, g / slope if made_by(op.output, ops.chain_quotient) else g * slope)


@_complex_rule(ops.equal, ops.not_equal)
def compare_parts(
    op: Any, a: SDVariable, b: SDVariable, c: SDVariable, d: SDVariable
) -> SDVariable:
    return (a == c) & (b == d) if op.op_name == "equal" else (a != c) | (b != d)


@_complex_rule(ops.absolute)
def length_of_parts(op: Any, a: SDVariable, b: SDVariable) -> SDVariable:
    return hypot(a, b)


@_complex_rule(ops.sign)
def direction_of_parts(op: Any, a: SDVariable, b: SDVariable) -> SDVariable:
    """As in NumPy, a single infinite part gives its own direction."""
    a, b = [where(abs(a) > 1, 0.5 * x, x) for x in (a, b)]  # The length must not overflow.
    length = hypot(a, b)
    is_on_axis = (abs(a) == math.inf) != (abs(b) == math.inf)

    def part(x: SDVariable) -> SDVariable:
        on_axis = where(abs(x) == math.inf, ops.sign(x), 0)
        return where(is_on_axis, on_axis, where(length == 0, 0, x / length))

    return complex_(part(a), part(b))


@_complex_rule(exp)
def exponential_of_parts(op: Any, a: SDVariable, b: SDVariable) -> SDVariable:
    """The length comes in two factors, since it may overflow although a part does not."""
    root = exp(0.5 * a)
    vanishes = a == -math.inf
    return complex_(
        where(vanishes, 0, root * cos(b) * root),
        where((b == 0) | vanishes, 0, root * sin(b) * root),
    )
