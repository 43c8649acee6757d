"""Reductions, running totals and products of matrices."""

from functools import partial
from typing import Any

from samediff import ops
from samediff.formats.importing.idioms import Axes, Reduction, along, extreme, in_dtype, reduced
from samediff.formats.importing.known import known_ints
from samediff.formats.onnx.rules.table import RULES
from samediff.graph.variable import SDVariable
from samediff.ops import base


def _log_sum(x: SDVariable, axes: Any, keepdims: bool) -> SDVariable:
    return ops.math.log(x.sum(axes, keepdims=keepdims))


def _reduction_rule(op: Reduction) -> Reduction:
    def record(
        x: SDVariable,
        given: Axes = None,
        *,
        axes: Any = (),
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> SDVariable:
        axes = axes if given is None else given
        is_all = known_ints(axes) == () and not noop_with_empty_axes
        return reduced(op, x, None if is_all else axes, bool(keepdims))

    return record


_REDUCTIONS: dict[str, tuple[Reduction, Any]] = {
    "ReduceL1": (base.norm1, base.norm1),
    "ReduceL2": (base.norm2, base.norm2),
    "ReduceLogSum": (_log_sum, None),
    "ReduceLogSumExp": (ops.math.log_sum_exp, ops.math.log_sum_exp),
    "ReduceMax": (extreme(ops.math.reduce_max, "maximum"), ops.math.reduce_max),
    "ReduceMean": (base.mean, base.mean),
    "ReduceMin": (extreme(ops.math.reduce_min, "minimum"), ops.math.reduce_min),
    "ReduceProd": (base.prod, base.prod),
    "ReduceSum": (base.sum, base.sum),
    "ReduceSumSquare": (base.squared_norm, base.squared_norm),
}
for _name, (_reduction, _op) in _REDUCTIONS.items():
    RULES(_name, op=_op)(_reduction_rule(_reduction))


def _place_of_extreme(
    op: Reduction, x: SDVariable, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> SDVariable:
    if not select_last_index:
        return op(x, axis, keepdims=bool(keepdims))
    return base.size_at(x, axis) - 1 - op(base.reverse(x, axis), axis, keepdims=bool(keepdims))


def _running(
    op: Reduction,
    x: SDVariable,
    axis: SDVariable,
    *,
    exclusive: int = 0,
    reverse: int = 0,
) -> SDVariable:
    options = {"dtype": x.dtype, "exclusive": bool(exclusive), "reverse": bool(reverse)}
    return along(x, axis, partial(op, **options))


RULES("ArgMax", op=base.argmax)(partial(_place_of_extreme, base.argmax))
RULES("ArgMin", op=base.argmin)(partial(_place_of_extreme, base.argmin))
RULES("CumSum", op=base.cumsum)(partial(_running, base.cumsum))
RULES("CumProd", op=base.cumprod)(partial(_running, base.cumprod))
RULES.direct({"MatMul": base.matmul, "Det": ops.linalg.det})


@RULES("Gemm", op=base.mmul)
def gemm(
    a: SDVariable,
    b: SDVariable,
    c: SDVariable | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> SDVariable:
    y = base.mmul(a, b, transpose_x=bool(transA), transpose_y=bool(transB))
    y = y if alpha == 1 else alpha * y
    if c is not None and beta != 0:
        y = y + (c if beta == 1 else beta * c)
    return in_dtype(y, a)


@RULES("Einsum", op="einstein_sum")
def einsum(*operands: SDVariable, equation: str) -> SDVariable:
    return in_dtype(base.einsum(equation.replace(" ", ""), *operands), operands[0])
