"""A stage's loops before they are tiled, and how its accesses move along them."""

from collections.abc import Sequence
from dataclasses import dataclass

from samediff.compiler.expressions import Apply, Axis, Buffer, Load, Position, walk
from samediff.compiler.schedule.tiling import Span, is_function
from samediff.compiler.steps import Stage, Step
from samediff.compiler.target import Target
from samediff.graph.dtypes import BOOL, INT64
from samediff.graph.sizes import Dim, nominal, product

# The most instructions that a stage in a loop of the graph is written out to.
_MOST_WRITTEN_OUT = 64


@dataclass(frozen=True)
class Setting:
    """The surroundings of a stage, as far as they bear on its tiling."""

    target: Target
    # The time that one run of the stage must save to justify one more instruction of code.
    code_price: float = 0.01
    # Of the innermost loop of the graph around it: the expected steps, and the buffers that change.
    trips: int = 1
    changing: frozenset[Buffer] = frozenset()
    may_pack: bool = True

    def within(self, trips: int, loop: Step) -> Setting:
        trips = max(trips, 1)
        return Setting(self.target, self.code_price / trips, trips, frozenset(loop.writes))


class Nest:
    """The loops follow memory order. `rows` replaces the whole range of its axis."""

    def __init__(self, stage: Stage, setting: Setting, rows: Span | None) -> None:
        self.stage, self.setting, self.rows = stage, setting, rows
        self.target = setting.target
        self._accesses = [*(s.place for s in stage.with_riders), *stage.loads]
        self._strides = {(x, a): x.stride_along(a) for x in self._accesses for a in x.axes}
        # What is computed at each point, as opposed to once for each result.
        self.term = dict.fromkeys(walk([*(s.value for s in stage.with_riders), *stage.place.parts]))
        self.weight = sum(node.weight for node in self.term)
        self.has_function = any(map(is_function, self.term))
        self.term_loads = [node for node in self.term if isinstance(node, Load)]
        spans = [rows if rows and axis is rows.axis else Span.whole(axis) for axis in stage.axes]
        inner_axes = stage.reduced_axes | {stage.running}
        outer = [span for span in spans if span.axis not in inner_axes]
        inner = [span for span in spans if span.axis in inner_axes]
        if stage.combine or not stage.updates:  # Of several plain writes, the last must stay.
            outer.sort(key=lambda span: -self._distance([stage.place], span.axis))
        inner.sort(key=lambda span: -self._distance(stage.loads, span.axis))
        self.is_tiny = setting.trips > 1 and not rows and _is_tiny(stage)
        self.outer, self.inner = (s if self.is_tiny else self._merged(s) for s in (outer, inner))

    def lanes(self, axis: Axis) -> int:
        """As many as fit a register, of the widest data that varies along `axis`."""
        nodes = (node for node in (*self._accesses, *self.stage.nodes) if axis in node.axes)
        # Indices do not narrow the vectors, unless they are read from memory.
        sizes = [x.dtype.itemsize for x in nodes if x.dtype != INT64 or isinstance(x, Load)]
        return self.target.vector_bytes // max([4, *sizes])

    def stride(self, access: Load, axis: Axis | None) -> Dim | None:
        return 0 if axis is None else self._strides.get((access, axis), 0)

    def _distance(self, accesses: Sequence[Load], axis: Axis) -> int:
        strides = (self.stride(x, axis) for x in accesses)
        return sum(1 << 40 if stride is None else abs(nominal(stride)) for stride in strides)

    def _merged(self, spans: list[Span]) -> list[Span]:
        merged = spans[:1]
        for span in spans[1:]:
            if self._run_as_one(merged[-1], span):
                merged[-1] = merged[-1].around(span)
            else:
                merged.append(span)
        return merged

    def _run_as_one(self, outer: Span, inner: Span) -> bool:
        """Whether every access goes through two loops as it would through a single one."""
        stage, both = self.stage, {outer.axis, inner.axis}
        if inner.start != 0 or stage.target.panel or (outer.start != 0 and stage.reduced_axes):
            return False
        if any(isinstance(node, Position) and node.axes & both for node in stage.nodes):
            return False
        strides = ((self.stride(x, outer.axis), self.stride(x, inner.axis)) for x in self._accesses)
        return all(a is not None and b is not None and a == b * inner.stop for a, b in strides)


def _is_tiny(stage: Stage) -> bool:
    points = product(axis.extent for axis in stage.axes)
    if not isinstance(points, int) or stage.ordered_axes:
        return False
    # Choices by position cost nothing once the positions are constants.
    computed = (
        x for x in stage.nodes if isinstance(x, Apply) and x.op != "where" and x.dtype != BOOL
    )
    cost = sum(x.weight * nominal(product(a.extent for a in x.axes)) for x in computed)
    return max(cost, points) <= _MOST_WRITTEN_OUT
