"""Gradients as ops. Each records one node, which the engine expands when the graph is compiled."""

from collections.abc import Sequence

from samediff.autodiff import control_flow  # noqa: F401  (it registers rules with the engine)
from samediff.autodiff.basis import on_basis
from samediff.autodiff.engine import backpropagate, influenced, influencing
from samediff.errors import GradientError
from samediff.graph.composite import composite
from samediff.graph.dtypes import is_complex, is_inexact
from samediff.graph.function import NO_DERIVATIVE_HINT, DifferentialFunction, Gradients
from samediff.graph.replay import Body, alias
from samediff.graph.scope import current_scope
from samediff.graph.seams import differentiation
from samediff.graph.shapes import require_same_shape
from samediff.graph.sizes import Dim, never_negative
from samediff.graph.traversal import ancestors, older_than
from samediff.graph.types import TensorType
from samediff.graph.variable import Operand, SDVariable
from samediff.ops.base.shaping import identity, moveaxis
from samediff.ops.primitives.control import branch
from samediff.ops.primitives.lists import zeros_of
from samediff.ops.primitives.movement import broadcast, reshaped
from samediff.ops.sizes import size_value

# The ops that this module records. Each has the parameter whose dtypes its results have.
DERIVATIVES = {"gradients": "x", "jacobian": "x", "jvp": "y"}
# What a column of a Jacobian is taken to cost, in rows.
_COLUMN_COST = 4
# So many rows or columns are not worth compiling a second way for.
_FEW = 16


def gradients(
    ys: Sequence[SDVariable],
    xs: Sequence[SDVariable],
    cotangents: Sequence[Operand] | None = None,
    name: str | None = None,
) -> list[SDVariable]:
    """For each of `xs`, the gradient of the sum of all of `ys`, weighted by `cotangents`."""
    _prepare(ys, xs)
    weights = [1] * len(ys) if cotangents is None else cotangents
    return list(_gradients(ys, xs, weights, name=name)) if xs else []


@composite
def _gradients(
    y: Sequence[SDVariable], x: Sequence[SDVariable], cotangent: Sequence[SDVariable]
) -> tuple[SDVariable, ...]:
    require_inexact(*x)  # An edit may have changed a dtype.
    seeds = [(value, broadcast(g, value.sizes)) for value, g in zip(y, cotangent)]
    if not current_scope().root.expands:
        return tuple(_to_be_expanded(source.type) for source in x)
    return tuple(backpropagate(seeds, x))


def jvp(
    ys: Sequence[SDVariable],
    xs: Sequence[SDVariable],
    tangents: Sequence[Operand],
    name: str | None = None,
) -> list[SDVariable]:
    """For each of `ys`, its derivative as `xs` move along `tangents`."""
    _prepare(ys, xs)
    return list(_jvp(ys, xs, tangents, name=name))


@composite
def _jvp(
    y: Sequence[SDVariable], x: Sequence[SDVariable], tangent: Sequence[SDVariable]
) -> tuple[SDVariable, ...]:
    """A gradient is linear in its cotangent. Its own gradient in that is the transposed map."""
    require_inexact(*x)
    tangent = [broadcast(t, source.sizes) if t.type.weak else t for source, t in zip(x, tangent)]
    for source, direction in zip(x, tangent):
        require_same_shape(direction.sizes, source.sizes, "the tangent", "its variable")
    if not current_scope().root.expands:
        return tuple(_to_be_expanded(value.type) for value in y)
    cotangents = [alias(zeros_of(value.type)) for value in y]
    return tuple(backpropagate(zip(backpropagate(zip(y, cotangents), x), tangent), cotangents))


def jacobian(y: SDVariable, x: SDVariable, name: str | None = None) -> SDVariable:
    """The gradient of each element of `y`, with shape `y.shape + x.shape` and the dtype of `x`."""
    _prepare([y], [x])
    if is_complex(y.dtype):
        raise GradientError(
            f"{y.label} is complex, so it has no single Jacobian",
            "Take those of its real and imaginary parts.",
        )
    return _jacobian(y, x, name=name)


@composite
def _jacobian(y: SDVariable, x: SDVariable) -> SDVariable:
    require_inexact(x)
    if not current_scope().root.expands:
        return _to_be_expanded(TensorType(x.dtype, y.sizes + x.sizes))

    def by_rows() -> list[SDVariable]:
        row = Body.trace(lambda g: backpropagate([(y, g)], [x]), [TensorType(y.dtype, y.sizes)])
        return [reshaped(on_basis(row), y.sizes + x.sizes)]

    def by_columns() -> list[SDVariable]:
        try:
            column = Body.trace(lambda t: _jvp([y], [x], [t]), [TensorType(x.dtype, x.sizes)])
        except GradientError:  # It differentiates the gradient rules, which may not allow that.
            return by_rows()
        return [reshaped(moveaxis(on_basis(column), 0, -1).astype(x.dtype), y.sizes + x.sizes)]

    excess = y.size - _COLUMN_COST * x.size
    if is_complex(x.dtype) or never_negative(-excess):
        return by_rows()[0]
    if isinstance(excess, int) or _is_few(x.size):
        return by_columns()[0]
    if _is_few(y.size):
        return by_rows()[0]
    # The wrong way could cost any number of times as much, and only the call tells which that is.
    return branch(size_value(excess) > 0, by_columns, by_rows)[0]


def _is_few(size: Dim) -> bool:
    return isinstance(size, int) and size <= _FEW


def _to_be_expanded(described: TensorType) -> SDVariable:
    """Inference needs only the type of a derivative, not its ops."""
    return SDVariable(current_scope(), described._replace(weak=False))


def _prepare(ys: Sequence[SDVariable], xs: Sequence[SDVariable]) -> None:
    """Refuse a derivative that cannot exist, and keep `xs` apart from equal values."""
    require_inexact(*ys, *xs)
    ops, _ = ancestors(ys, older_than(xs))
    lacking = [op for op in ops if type(op).do_diff is DifferentialFunction.do_diff]
    if lacking:
        active, reached = influenced(ops, xs), influencing(ops, ys)
        for op in lacking:
            if any(y in reached for y in op.outputs) and any(x in active for x in op.args):
                raise op.blame(GradientError("it has no derivative", NO_DERIVATIVE_HINT))
    for x in xs:
        x.watched = True


def require_inexact(*variables: SDVariable) -> None:
    for x in variables:
        if not is_inexact(x.dtype):
            raise GradientError(
                f"{x.label} is {x.dtype}, and only floats and complex numbers have gradients"
            )


def _derived_do_diff(op: DifferentialFunction, grads: list[SDVariable]) -> Gradients:
    """The op again on arguments of its own, so that each gets only the gradient through this op."""
    own = [identity(x) if is_inexact(x.dtype) else x for x in op.args]
    pairs = [(y, g) for y, g in zip(op.apply(*own), grads) if is_inexact(y.dtype)]
    wrt = [x for x in own if is_inexact(x.dtype)]
    found = dict(zip(wrt, gradients([y for y, _ in pairs], wrt, [g for _, g in pairs])))
    return [found.get(x) for x in own]


differentiation.update(do_diff=_derived_do_diff, jvp=_jvp)
