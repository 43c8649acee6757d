"""Whether a gradient can flow from one variable to another, and what stops it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from samediff.autodiff.gradients import DERIVATIVES, require_inexact
from samediff.diagnostics.reports import Finding, Report, describe_op, describe_site
from samediff.diagnostics.unfolding import bodies_in
from samediff.errors import SameDiffError
from samediff.graph.composite import CompositeOp
from samediff.graph.dtypes import BOOL, is_complex, is_inexact
from samediff.graph.function import DifferentialFunction
from samediff.graph.scope import Scope
from samediff.graph.site import Site
from samediff.graph.traversal import ancestors
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.control import Branch, Loop
from samediff.ops.primitives.elementwise import Cast, Elementwise

# Composites whose gradients do not come from the ops that inference sees in them.
_OPAQUE = ("custom_gradient", *DERIVATIVES)


@dataclass(frozen=True)
class Blocker:
    op: DifferentialFunction
    reason: str

    @property
    def site(self) -> Site | None:
        return self.op.site


@dataclass(frozen=True, repr=False)
class GradientReport(Report):
    """If `status` is "blocked", `y` depends on `x`, but each path has one of the `blockers`."""

    y: SDVariable
    x: SDVariable
    status: Literal["connected", "not connected", "blocked"]
    blockers: Sequence[Blocker] = ()

    def headline(self) -> str:
        y, x = self.y.label, self.x.label
        return {
            "connected": f"Connected: the gradient of {y} reaches {x}.",
            "not connected": f"Not connected: {y} does not depend on the values of {x}.",
            "blocked": f"Blocked: {y} depends on {x}, but no gradient gets through.",
        }[self.status]

    def findings(self) -> Sequence[Finding]:
        return [(f"{describe_op(b.op)} {b.reason}", describe_site(b.site)) for b in self.blockers]


def explain_gradient(y: SDVariable, x: SDVariable) -> GradientReport:
    require_inexact(x)
    paths = Paths(ancestors([y])[0])
    if x in paths.behind([y], smooth=True):
        return GradientReport(y, x, "connected")
    between = paths.behind([y]) & paths.ahead([x])
    if not between:
        return GradientReport(y, x, "not connected")
    return GradientReport(y, x, "blocked", paths.blockers(between))


class Link(NamedTuple):
    """`target` depends on the values of `source`."""

    source: SDVariable
    target: SDVariable
    blocker: Blocker | None = None


# The argument, the output, and why no gradient passes between them, if none does.
Summary = list[tuple[int, int, str | None]]


class Paths:
    """The links among the variables of some ops. Each distinct composite is looked into once."""

    def __init__(
        self, ops: Iterable[DifferentialFunction], summaries: dict[Any, Summary] | None = None
    ) -> None:
        self._summaries = {} if summaries is None else summaries
        self.links = [link for op in ops for link in self._links(op)]
        self._into: dict[SDVariable, list[Link]] = defaultdict(list)
        self._out_of: dict[SDVariable, list[Link]] = defaultdict(list)
        for link in self.links:
            self._into[link.target].append(link)
            self._out_of[link.source].append(link)

    def behind(self, starts: Iterable[SDVariable], smooth: bool = False) -> set[SDVariable]:
        """What `starts` depend on; if `smooth`, along paths that a gradient can take."""
        return _reached(starts, self._into, smooth)

    def ahead(self, starts: Iterable[SDVariable], smooth: bool = False) -> set[SDVariable]:
        return _reached(starts, self._out_of, smooth)

    def blockers(self, among: set[SDVariable]) -> list[Blocker]:
        links = (link for link in self.links if link.source in among and link.target in among)
        return list({link.blocker.op: link.blocker for link in links if link.blocker}.values())

    def _links(self, op: DifferentialFunction) -> Iterator[Link]:
        if isinstance(op, Loop):
            yield from map(Link, (*op.initial, *op.next_state), (*op.state, *op.state))
            yield from (link for inner in op.body.ops for link in self._links(inner))
            yield from map(Link, (*op.state, *op.items), op.outputs[1:])
            yield from (Link(going, y) for going in op.state[: op.conditional] for y in op.outputs)
        elif isinstance(op, Branch):
            for body in op.bodies:
                yield from (link for inner in body.ops for link in self._links(inner))
                yield from map(Link, body.results, op.outputs)
            yield from (Link(op.args[0], y) for y in op.outputs)
        elif _is_transparent(op) and any(bodies_in(op)) and (traced := _trace(op)):
            stand_ins, ops, results = traced
            yield from map(Link, op.args, stand_ins)
            yield from (link for inner in ops for link in self._links(inner))
            yield from map(Link, results, op.outputs)
        else:
            for i, j, reason in self._summary(op):
                blocker = Blocker(op.source or op, reason) if reason else None
                yield Link(op.args[i], op.outputs[j], blocker)

    def _summary(self, op: DifferentialFunction) -> Summary:
        if not _is_transparent(op):
            return _direct_summary(op)
        key = type(op), repr(op.__dict__), *(x.type for x in op.args)
        if key not in self._summaries:
            self._summaries[key] = self._summary_of_body(op)
        return self._summaries[key]

    def _summary_of_body(self, op: DifferentialFunction) -> Summary:
        if (traced := _trace(op)) is None:
            return _direct_summary(op)
        stand_ins, ops, results = traced
        inner, summary = Paths(ops, self._summaries), Summary()
        places = {x: i for i, x in enumerate(stand_ins)}
        for j, result in enumerate(results):
            behind, smooth = inner.behind([result]), inner.behind([result], smooth=True)
            for x in behind & places.keys():
                passes = x in smooth or not is_inexact(x.dtype)
                reason = None if passes else inner.blockers(behind & inner.ahead([x]))[0].reason
                summary.append((places[x], j, reason))
        return summary


def _reached(
    starts: Iterable[SDVariable], links: Mapping[SDVariable, list[Link]], smooth: bool
) -> set[SDVariable]:
    reached: set[SDVariable] = set()
    pending = list(starts)
    while pending:
        x = pending.pop()
        if x not in reached and (not smooth or is_inexact(x.dtype)):
            reached.add(x)
            for source, target, blocker in links.get(x, ()):
                if not (smooth and blocker):
                    pending.append(target if source is x else source)
    return reached


def _is_transparent(op: DifferentialFunction) -> bool:
    return isinstance(op, CompositeOp) and op.definition.rule is None and op.op_name not in _OPAQUE


def _trace(
    op: Any,
) -> tuple[list[SDVariable], list[DifferentialFunction], list[SDVariable]] | None:
    """A composite's body: its arguments, ops and results. None if it needs an unknown rank."""
    scratch = Scope(op.scope, scratch=True)
    stand_ins = [SDVariable(scratch, x.type, x.variable_type, value=x.value) for x in op.args]
    try:
        with scratch.entered():
            results = list(op.placed(scratch, tuple(stand_ins)).expand())
    except SameDiffError:
        return None
    return stand_ins, ancestors(results, lambda x: not x.scope.is_inside(scratch))[0], results


def _direct_summary(op: DifferentialFunction) -> Summary:
    differentiable = set(op.differentiable_args)
    return [
        (i, j, _obstacle(op, y, x in differentiable) if is_inexact(x.dtype) else None)
        for i, x in enumerate(op.args)
        for j, y in enumerate(op.outputs)
    ]


def _obstacle(op: DifferentialFunction, y: SDVariable, is_differentiable: bool) -> str | None:
    """Why no gradient passes from `y` to a float argument of `op`."""
    if not is_inexact(y.dtype):
        if isinstance(op, Cast):
            return f"converts to {y.dtype}, which has no gradient"
        if y.dtype == BOOL:
            return "compares, and true or false has no gradient"
        return "goes through integers, which have no gradient"
    if not is_differentiable:
        return "treats its argument as a constant"
    if type(op).do_diff is DifferentialFunction.do_diff:
        return "has no derivative"
    is_flat = type(op).do_diff is Elementwise.do_diff and getattr(op, "gradient", None) is None
    if is_flat or (op.op_name == "sign" and not is_complex(y.dtype)):
        return "is a step function, whose slope is 0"
    return None
