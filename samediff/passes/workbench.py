"""The private graph of one request, in which only primitives exist."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from samediff.errors import SameDiffError, ShapeError
from samediff.graph.composite import CustomGradient
from samediff.graph.dtypes import Array
from samediff.graph.function import DifferentialFunction
from samediff.graph.replay import Alias, provenance
from samediff.graph.scope import Recorder, Scope, current_scope
from samediff.graph.shapes import padded_shape
from samediff.graph.sizes import (
    Atom,
    Dim,
    broadcast_size,
    rewrite_size,
    sources,
    terms_of,
    unknowns,
)
from samediff.graph.variable import SDVariable
from samediff.ops.base.shaping import moveaxis
from samediff.ops.primitives.base import Primitive
from samediff.ops.primitives.control import Branch, Loop
from samediff.ops.primitives.elementwise import Elementwise
from samediff.ops.primitives.indexing import Extent, Gather, checked, iota
from samediff.ops.primitives.movement import reshaped
from samediff.ops.sizes import size_value
from samediff.passes.picking import picked_directly

Outputs = tuple[SDVariable, ...]

_LARGEST_SHARED_CONSTANT = 256
_MOST_TERMS = 6
_HUGE = 1 << 40


class Workbench(Recorder):
    """Expands each op as it is recorded, merges equal ones, and keeps invariants out of loops."""

    expands = True

    def __init__(self) -> None:
        super().__init__()
        self._known: dict[Any, Outputs] = {}
        self._constants: dict[Any, SDVariable] = {}

    def record(self, op: DifferentialFunction, name: str | None) -> Outputs:
        op.source, op.backward = provenance.get()
        try:
            with op.scope.entered():
                expanded = self.expanded(op)
                return self.record_primitive(op) if expanded is None else tuple(expanded)
        except Exception as error:
            op.blame(error)
            raise

    def expanded(self, op: DifferentialFunction) -> Sequence[SDVariable] | None:
        return op.expand()

    def record_primitive(self, op: DifferentialFunction) -> Outputs:
        key = self.identity(op)
        for scope in op.scope.lineage if key else ():
            if (scope, key) in self._known:
                return self._known[scope, key]
        types = op.infer()
        self.before_placing(op)
        op.scope = _outermost_place(op)
        op.add_outputs(types)
        outputs = self.improved(op)
        if key:
            self._known[max([op.scope, *(y.scope for y in outputs)], key=_depth), key] = outputs
        return outputs

    def identity(self, op: DifferentialFunction) -> Any:
        """What two ops share if they compute the same; None for one that never merges."""
        if isinstance(op, Alias | Loop | Branch | CustomGradient):
            return None
        # Equal properties may still differ in meaning, as 0.0 and -0.0 or 1 and True do.
        spelling = "" if isinstance(op, Primitive) else repr(op.__dict__)
        key = (type(op), spelling, *map(id, op.args), *op.__dict__.items())
        try:
            hash(key)
        except TypeError:  # A custom op may have any property.
            return None
        return key

    def before_placing(self, op: DifferentialFunction) -> None:
        """A last look at an op whose types have been inferred."""

    def improved(self, op: DifferentialFunction) -> Outputs:
        return op.outputs

    def share_constant(self, constant: SDVariable, value: Array) -> SDVariable:
        small = value.size <= _LARGEST_SHARED_CONSTANT
        return self._constants.setdefault(
            (constant.type, value.tobytes() if small else id(value)), constant
        )


def _depth(scope: Scope) -> int:
    return scope.depth


def _outermost_place(op: DifferentialFunction) -> Scope:
    """The scope of `op`, moved out of each loop whose variables it does not use."""
    scope = op.scope
    if scope.step is not None and isinstance(op, Primitive | CustomGradient):
        needed = max((x.scope.depth for x in op.dependencies()), default=0)
        while scope.step is not None and scope.depth > needed:
            scope = scope.lineage[-2]
    return scope


class Expansion(Workbench):
    """The first copy of the user's graph. It also settles what inference left open about sizes.

    A condition on fed sizes is noted in `assumptions`; one on data becomes a run-time check.
    """

    def __init__(
        self, sizes: Mapping[Atom, Dim], training: bool, random_state: Callable[[], SDVariable]
    ) -> None:
        super().__init__()
        self.training = training
        self.random_state = random_state
        self.assumptions: dict[Dim, None] = {}
        self._sizes = sizes
        # The checks made for the op being expanded, and those that no op waits for yet.
        self._checks: list[SDVariable] = []
        self._unawaited: list[SDVariable] = []

    def resolve(self, symbol: Atom) -> Dim:
        return self._sizes.get(symbol, symbol.size)

    def assume_zero(self, size: Dim, error: SameDiffError) -> None:
        if not sources(size):
            if size != 0:
                self.assumptions[size] = None
            return
        reason, shown = error.template or (error.reason.replace("{", "{{").replace("}", "}}"), ())
        if all(current_scope().is_inside(x.scope) for n in (size, *shown) for x in sources(n)):
            holds, reason = size_value(size) == 0, "\n  ".join(filter(None, [reason, error.hint]))
            passed = checked(holds, holds, type(error), reason, *map(size_value, shown))
            self._checks.append(passed)
            self._unawaited.append(passed)

    def expanded(self, op: DifferentialFunction) -> Sequence[SDVariable] | None:
        """Each result waits for all the checks, since the op that awaits one may go unused."""
        outer, self._checks = self._checks, []
        try:
            results, checks = op.expand(), self._checks
        finally:
            self._checks = outer
        return results and [_after(y, checks, op.scope) for y in results]

    def record_primitive(self, op: DifferentialFunction) -> Outputs:
        if isinstance(op, Elementwise):
            op.args = _broadcast_by_data(list(map(_with_likely_ones, op.args)))
        if isinstance(op, Gather) and (direct := picked_directly(op)) is not None:
            return (direct,)
        return super().record_primitive(op)

    def before_placing(self, op: DifferentialFunction) -> None:
        """Make the op wait for the checks that it, or the composite around it, relies on."""
        if op.args and self._unawaited:
            checks, self._unawaited = self._unawaited, []
            op.args = (_after(op.args[0], checks, op.scope), *op.args[1:])


def _after(x: SDVariable, checks: Sequence[SDVariable], scope: Scope) -> SDVariable:
    """`x`, usable only once those of `checks` that `scope` can see have passed."""
    for passed in checks:
        if scope.is_inside(passed.scope):
            x = checked(x, passed, ShapeError, "")
    return x


def _with_likely_ones(x: SDVariable) -> SDVariable:
    """An axis such as that of `y[:1]` has size 1 unless `y` is empty, and is taken to broadcast."""

    def is_one(size: Dim) -> bool:
        is_fed = len(set(unknowns(size))) == 1 and not sources(size)
        return is_fed and rewrite_size(size, lambda _: _HUGE) == 1

    return reshaped(x, [1 if is_one(size) else size for size in x.sizes])


def _broadcast_by_data(args: Sequence[SDVariable]) -> Outputs:
    """Give one size to axes whose data decides whether they are equal or one of them is 1."""
    args, rank = list(args), max(x.ndim for x in args)
    for axis in range(-rank, 0):
        sizes = list({padded_shape(x.sizes, rank)[axis]: None for x in args}.keys() - {1})
        if len(sizes) < 2 or not any(map(sources, sizes)):
            continue
        common = min(sizes, key=lambda size: (not isinstance(size, int), repr(size)))
        for size in sizes if not isinstance(common, int) else ():
            common = broadcast_size(common, size)
        if len(terms_of(common)) > _MOST_TERMS:  # A chain of such ops would double them each time.
            common = Extent()(size_value(common)).sizes[0]
        args = [_stretched(x, axis, common) for x in args]
    return tuple(args)


def _stretched(x: SDVariable, axis: int, size: Dim) -> SDVariable:
    if x.ndim < -axis or x.sizes[axis] in (1, size):
        return x
    have, want = size_value(x.sizes[axis]), size_value(size)
    reason = "sizes {0} and {1} cannot be broadcast together"
    stride = checked(have != 1, (have == 1) | (have == want), ShapeError, reason, have, want)
    return moveaxis(Gather()(moveaxis(x, axis, 0), iota(size) * stride), 0, axis)
