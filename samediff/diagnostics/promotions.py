"""Why a variable has its dtype."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from samediff.autodiff.gradients import DERIVATIVES
from samediff.diagnostics.reports import Finding, Report, counted, describe_op, describe_site
from samediff.diagnostics.unfolding import Unfolded
from samediff.errors import SameDiffError
from samediff.graph.composite import CompositeOp
from samediff.graph.dtypes import FLOAT32, DataType, is_complex, is_inexact, promote
from samediff.graph.function import DifferentialFunction
from samediff.graph.inference import infer_with
from samediff.graph.site import Site
from samediff.graph.traversal import ancestors
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable

_MOST_SINGLE_TRIALS = 8
_MOST_ORIGINS = 3


@dataclass(frozen=True)
class Widening:
    """`op` gives a wider result because of `operand`, which should be cast to `cast_to`.

    `origins` are the leaves, casts and other ops from which the operand has its `dtype`.
    """

    op: DifferentialFunction
    operand: SDVariable
    dtype: DataType
    cast_to: DataType
    rule: str
    origins: Sequence[SDVariable]

    @property
    def site(self) -> Site | None:
        return self.op.site


@dataclass(frozen=True, repr=False)
class DTypeReport(Report):
    """With the casts of all `widenings`, `variable` would be `narrowed`.

    If nothing widened it, `origins` are the variables that it has its dtype from.
    """

    variable: SDVariable
    dtype: DataType
    narrowed: DataType
    widenings: Sequence[Widening]
    origins: Sequence[SDVariable]

    def headline(self) -> str:
        fact = f"{self.variable.label} is {self.dtype}"
        if not self.widenings:
            return f"{fact}, and no operand widened it."
        casts = counted(len(self.widenings), "cast")
        return f"{fact}. With {casts} it would be {self.narrowed}."

    def findings(self) -> Sequence[Finding]:
        if not self.widenings:
            return [(_origin(x, self.dtype), describe_site(_site(x))) for x in self.origins]
        return [_finding(widening) for widening in self.widenings]


def _finding(w: Widening) -> Finding:
    details = [*describe_site(w.site), f"rule: {w.rule}"]
    for x in w.origins:
        details.append(f"origin: {', at '.join([_origin(x, w.dtype), *describe_site(_site(x))])}")
    details.append(f"fix: cast {w.operand.label} with .astype('{w.cast_to}')")
    return f"{w.operand.label} ({w.dtype}) widens {describe_op(w.op)}", details


def _origin(x: SDVariable, dtype: DataType) -> str:
    if x.creator is None:
        value = f" = {x.value!s}" if x.name and x.value is not None and not x.value.ndim else ""
        return f"{x.variable_type.value} {x.label}{value} is {dtype}"
    return f"{describe_op(x.creator)} gives {dtype}"


def _site(x: SDVariable) -> Site | None:
    return x.creator.site if x.creator else x.graph.leaf_sites.get(x)


def explain_dtype(variable: SDVariable) -> DTypeReport:
    graph = Unfolded(variable.graph.ops if variable.scope.depth else ancestors([variable])[0])
    return _Inquiry(graph, variable).report()


class _Inquiry:
    """Infers forward with each cast that it finds, so that mere consequences are not reported."""

    def __init__(self, graph: Unfolded, variable: SDVariable) -> None:
        self._graph, self._variable = graph, variable
        self._dtype = graph.type_of(variable).dtype
        self._narrowed: dict[SDVariable, DataType] = {}
        self._origins: dict[SDVariable, list[SDVariable]] = {}
        # Each variable that passes its dtype on to `variable`, with those that it has it from.
        self._heirs: dict[SDVariable, list[SDVariable]] = {}
        pending = [variable]
        while pending:
            if (x := pending.pop()) not in self._heirs:
                self._heirs[x] = self._givers(x)
                pending += self._heirs[x]

    def _operands(self, x: SDVariable) -> Sequence[SDVariable]:
        """What the dtype of `x` follows from."""
        op = x.creator
        if x in self._graph.passed or op is None:
            return self._graph.passed.get(x, [])
        if isinstance(op, CompositeOp) and op.op_name in DERIVATIVES:
            like = op.arguments(self._graph.args[op])[DERIVATIVES[op.op_name]]
            return [like[_position(x)] if isinstance(like, tuple) else like]
        return self._graph.args[op] if op.__dict__.get("dtype") is None else ()

    def _givers(self, x: SDVariable) -> list[SDVariable]:
        own, types = self._graph.type_of(x), self._graph.type_of
        return [y for y in self._operands(x) if types(y).dtype == own.dtype and not types(y).weak]

    def report(self) -> DTypeReport:
        graph, widenings = self._graph, list[Widening]()
        origins = [x for x, givers in self._heirs.items() if not givers][::-1]
        met = [graph.type_of(y) for x in self._heirs for y in self._operands(x)]
        floats = [t.dtype for t in met if is_inexact(t.dtype) and not t.weak]
        narrower = {d for d in floats if _is_narrower(d, self._dtype)}
        # Integers that become the dtype which all floats were declared with are no surprise.
        if narrower or not any(x.creator is None for x in origins):
            usual = promote(*narrower) if narrower else FLOAT32
            for y in (y for op in graph.ops for y in op.outputs if y in self._heirs):
                widenings += self._visit(y, usual)
        narrowed = self._type(self._variable).dtype
        return DTypeReport(self._variable, self._dtype, narrowed, widenings, origins)

    def _type(self, x: SDVariable) -> TensorType:
        """The type of `x` with the casts so far."""
        own = self._graph.type_of(x)
        if x.creator is None and x in self._graph.passed and self._heirs.get(x):
            return own._replace(dtype=self._type(self._heirs[x][0]).dtype)
        return own._replace(dtype=self._narrowed[x]) if x in self._narrowed else own

    def _visit(self, y: SDVariable, usual: DataType) -> list[Widening]:
        op, givers = y.creator, self._heirs[y]
        assert op is not None
        self._origins[y] = _first([z for x in givers for z in self._origins_of(x)]) or [y]
        if y in self._graph.passed or op.op_name in DERIVATIVES:
            self._narrowed[y] = promote(*[self._type(x).dtype for x in givers] or [self._dtype])
            return []
        args = self._operands(y)
        types = [self._type(x) for x in args]
        dtypes = {t.dtype for t in types if not t.weak}
        if len(dtypes) == 1 and givers:
            (self._narrowed[y],) = dtypes
            return []
        found = result_dtype(y, types) if args else None
        now = self._narrowed[y] = self._dtype if found is None else found
        if now != self._dtype or not args or (target := _narrower(now, dtypes, usual)) is None:
            return []
        culprits, self._narrowed[y] = widening_operands(y, types, target, now)
        return [
            Widening(op, x, t.dtype, target, _rule(op, t, types, target, now), self._origins_of(x))
            for x, t in {self._outermost(args[i]): types[i] for i in culprits}.items()
        ]

    def _outermost(self, x: SDVariable) -> SDVariable:
        """A body's parameter has no name, but the argument that it stands for has."""
        while x.creator is None and x in self._graph.passed:
            x = self._graph.passed[x][0]
        return x

    def _origins_of(self, x: SDVariable) -> list[SDVariable]:
        x = self._outermost(x)
        return self._origins.get(x, [x])


def _narrower(result: DataType, operands: set[DataType], usual: DataType) -> DataType | None:
    """The dtype that an op might have given in place of `result`: `usual` if it met no float."""
    narrower = [d for d in operands if _is_narrower(d, result)]
    if is_inexact(result):
        narrower = [d for d in narrower if is_inexact(d)] or [usual] * (result not in operands)
    return max(narrower, key=lambda d: (d.itemsize, d.name), default=None)


def widened_by(op: DifferentialFunction, graph: Unfolded) -> list[SDVariable]:
    """The arguments that make the result of this one op wider than it would be."""
    y, args = op.output, graph.args[op]
    if y in graph.passed or op.op_name in DERIVATIVES or op.__dict__.get("dtype") is not None:
        return []
    types, now = [graph.type_of(x) for x in args], graph.type_of(y).dtype
    target = _narrower(now, {t.dtype for t in types if not t.weak}, FLOAT32)
    return [] if target is None else [args[i] for i in widening_operands(y, types, target, now)[0]]


def _first(origins: Sequence[SDVariable]) -> list[SDVariable]:
    return list(dict.fromkeys(origins))[:_MOST_ORIGINS]


def _position(y: SDVariable) -> int:
    assert y.creator is not None
    return next(i for i, output in enumerate(y.creator.outputs) if output is y)


def _is_narrower(dtype: DataType, other: DataType) -> bool:
    return dtype != other and promote(dtype, other) == other


def result_dtype(y: SDVariable, types: Sequence[TensorType]) -> DataType | None:
    """The dtype of `y` if its op had arguments of these types; None if it would refuse them."""
    assert y.creator is not None
    try:
        return infer_with(y.creator, types)[_position(y)].dtype
    except SameDiffError:
        return None


def widening_operands(
    y: SDVariable, types: Sequence[TensorType], target: DataType, now: DataType
) -> tuple[list[int], DataType]:
    """The fewest arguments whose cast to `target` narrows `y` from `now`, and what it then is.

    Trials tell values from indices, masks and sizes, for any op.
    """
    groups: dict[Any, list[int]] = {}
    for i, t in enumerate(types):
        loses_part = is_complex(t.dtype) and not is_complex(target)
        if not t.weak and t.element is None and t.dtype != target and not loses_part:
            groups.setdefault(i if len(types) <= _MOST_SINGLE_TRIALS else t.dtype, []).append(i)

    def outcome(chosen: Sequence[list[int]]) -> DataType | None:
        cast = {i for group in chosen for i in group}
        trial = [t._replace(dtype=target) if i in cast else t for i, t in enumerate(types)]
        return result_dtype(y, trial)

    chosen = [group for group in groups.values() if outcome([group]) is not None]
    best = outcome(chosen)
    if best is None or not _is_narrower(best, now):
        return [], now
    for group in list(chosen):
        rest = [other for other in chosen if other is not group]
        if (found := outcome(rest)) is not None and found == best:
            chosen = rest
    return [i for group in chosen for i in group], best


def _rule(
    op: DifferentialFunction,
    operand: TensorType,
    types: Sequence[TensorType],
    target: DataType,
    result: DataType,
) -> str:
    dtype = operand.dtype
    if not any(t.dtype == target and not t.weak for t in types):
        if any(t.weak and is_inexact(t.dtype) for t in types):
            return f"{dtype} with a Python float gives {result}"
        return f"{op.op_name} makes {result} of {dtype}"
    rule = f"{target} with {dtype} gives {result}"
    if dtype != result:
        return f"{rule}, because {target} cannot hold every {dtype}"
    return f"{rule}; only Python numbers adapt, not NumPy scalars" if operand.sizes == () else rule
