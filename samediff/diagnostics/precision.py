"""A graph in another floating-point precision, and how far its values move."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import inf, isinf
from typing import Any

import numpy as np

from samediff.autodiff.gradients import DERIVATIVES
from samediff.diagnostics.promotions import widening_operands
from samediff.diagnostics.reports import Finding, Report, describe_op, describe_site
from samediff.diagnostics.unfolding import bodies_in
from samediff.errors import DTypeError
from samediff.graph.dtypes import FLOAT64, Array, DataType, as_dtype, kind
from samediff.graph.editing import Rebuilding
from samediff.graph.function import DifferentialFunction
from samediff.graph.graph import Graph
from samediff.graph.inference import infer_again
from samediff.graph.traversal import ancestors
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.elementwise import cast
from samediff.runtime.session import Session

_MOST_SHOWN = 5


def convert_precision(graph: Graph, dtype: DataType, keep: Iterable[str]) -> None:
    """Make all floats `dtype`, but for the variables and scopes in `keep`. Give it a copy."""
    if kind(dtype) != "f":
        raise DTypeError(f"the precision must be a float dtype, not {dtype}")
    kept = {x for name in keep for x in graph.covered_by(name)}
    before = {x: x.dtype for x in graph.variables.values()}
    with np.errstate(over="ignore"):
        for x in before:
            if x.creator is None and x not in kept and _is_float(x.type):
                x.type = x.type._replace(dtype=dtype)
                x.value = None if x.value is None else x.value.astype(dtype)
    graph.inferred.clear()  # What it knows of bodies is about to go stale.
    casts: dict[tuple[SDVariable, DataType], SDVariable] = {}

    def as_type(x: SDVariable, wanted: DataType) -> SDVariable:
        if x.dtype != wanted and (x, wanted) not in casts:
            casts[x, wanted] = cast(x, wanted)
        return casts.get((x, wanted), x)

    for op in list(graph.ops):
        is_kept = not kept.isdisjoint(op.outputs)
        if not is_kept:
            _set_dtype_properties(op, dtype)
        if op.op_name not in DERIVATIVES:  # A cast would replace the variable that it is about.
            op.args = tuple(
                as_type(x, before[x] if is_kept else dtype) if _is_float(x.type) else x
                for x in op.args
            )
        graph.retype(infer_again(op))
        y = op.output
        if not is_kept and _is_float(y.type) and y.dtype != dtype:  # Integers have widened it.
            culprits, _ = widening_operands(y, [x.type for x in op.args], dtype, y.dtype)
            op.args = tuple(
                as_type(x, dtype) if i in culprits else x for i, x in enumerate(op.args)
            )
            graph.retype(infer_again(op))
    with Rebuilding.of(graph) as edit:  # It moves the new casts in front of their readers.
        for op in graph.ops:
            edit.set_args(op, op.args)


def _is_float(described: TensorType) -> bool:
    return kind(described.dtype) == "f" and not described.weak and described.element is None


def _set_dtype_properties(op: DifferentialFunction, dtype: DataType) -> None:
    """Casts, and ops that create floats, are told their dtype."""
    if "dtype" in op.__dict__:
        told = op.__dict__["dtype"]
        creates = _is_float(op.output.type) and not any(_is_float(x.type) for x in op.args)
        if creates if told is None else kind(as_dtype(told)) == "f":
            op.__dict__["dtype"] = dtype
    for body in bodies_in(op):
        for inner in body.ops:
            _set_dtype_properties(inner, dtype)


@dataclass(frozen=True)
class Drift:
    """`error` is the largest change of an element, over the largest element.

    `inherited` is the largest such error among the arguments of `op`.
    """

    name: str
    op: DifferentialFunction | None
    error: float
    inherited: float

    @property
    def growth(self) -> float:
        return 0 if isinf(self.inherited) else self.error - self.inherited


@dataclass(frozen=True, repr=False)
class PrecisionReport(Report):
    """The error of each of the `outputs`, and all `drifts` by how much error each adds."""

    dtype: DataType
    outputs: Mapping[str, float]
    drifts: Sequence[Drift]

    def headline(self) -> str:
        worst = sorted(self.outputs.items(), key=lambda item: -item[1])[:_MOST_SHOWN]
        moves = ", ".join(f"{name!r} {_movement(error)}" for name, error in worst)
        return f"In {self.dtype}, {moves or 'there is no float result'}."

    def findings(self) -> Sequence[Finding]:
        return [
            (
                f"{describe_op(d.op)} {_movement(d.error)} (arguments: {d.inherited:.2g})",
                describe_site(d.op.site),
            )
            if d.op
            else (f"{d.name!r} {_movement(d.error)} when it is rounded", [])
            for d in self.drifts[:_MOST_SHOWN]
            if d.growth > 0
        ]


def _movement(error: float) -> str:
    return "becomes NaN or infinite" if isinf(error) else f"moves by {error:.2g}"


def compare_precision(
    graph: Graph, converted: Graph, dtype: DataType, outputs: Collection[str], feeds: dict[str, Any]
) -> PrecisionReport:
    """Run two copies of a graph, which share their names, and compare each float variable."""
    ops, leaves = ancestors(map(graph.find, outputs))
    everything = (*leaves, *(y for op in ops for y in op.outputs))
    floats = {x.name: x for x in everything if x.name and _is_float(x.type)}
    runs = [_values(each, floats, feeds) for each in (graph, converted)]
    errors = dict(zip(floats, map(_error, *runs)))

    def drift(x: SDVariable) -> Drift:
        inherited = [errors.get(arg.name, 0.0) for arg in x.creator.args] if x.creator else []
        return Drift(x.name, x.creator, errors[x.name], max(inherited, default=0.0))

    drifts = sorted(map(drift, floats.values()), key=lambda d: -d.growth)
    return PrecisionReport(
        dtype, {name: errors[name] for name in outputs if name in errors}, drifts
    )


def _values(graph: Graph, names: Iterable[str], feeds: dict[str, Any]) -> Sequence[Array]:
    return Session(graph, "numpy").run(feeds, tuple(names), None, training=False)[1]


def _error(exact: Array, rounded: Array) -> float:
    if exact.shape != rounded.shape:  # Its size depends on data that has moved.
        return 1.0
    finite = np.isfinite(exact)
    exact, rounded = exact[finite].astype(FLOAT64), rounded[finite].astype(FLOAT64)
    if not np.isfinite(rounded).all():
        return inf
    scale = abs(exact).max(initial=0)
    return float(abs(exact - rounded).max(initial=0) / (scale or 1))
