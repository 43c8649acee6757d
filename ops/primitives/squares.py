"""Squares of magnitudes. They are smooth at 0, where the magnitudes themselves have a kink."""

from collections.abc import Callable

from samediff.graph.composite import CustomGradient
from samediff.graph.dtypes import is_complex
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.movement import reshaped


def squared_magnitude(x: SDVariable) -> SDVariable:
    return x.real**2 + x.imag**2 if is_complex(x.dtype) else x**2


class _Root(CustomGradient):
    """Passes on its first argument, whose square is `square` of those before the last."""

    op_name = "_root_marker"
    square: Callable[..., SDVariable]


def root_of(square: Callable[..., SDVariable], y: SDVariable, *operands: SDVariable) -> SDVariable:
    """`y`, with the note that its square is `square(*operands)`."""
    if not y.scope.root.expands:
        return y
    marker = _Root(count=1, rule=lambda g, *_: [*g, *[None] * len(operands)], square=square)
    return marker.apply(y, *operands, y)[0]


def smooth_square(x: SDVariable) -> SDVariable | None:
    """x**2 without the root that `x` took, if it took one. Only this has a Hessian at 0."""
    op = x.creator
    if isinstance(op, _Root):
        return op.square(*op.args[1:-1])
    match op and op.op_name, op and op.args:
        case "absolute", [a]:
            return squared_magnitude(a)
        case "hypot", [a, b]:
            return a**2 + b**2
        case "_reshape", [a]:
            square = smooth_square(a)
            return None if square is None else reshaped(square, x.sizes)
    return None
