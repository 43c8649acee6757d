"""How one stage's loops run: their order, the vector axis, and the tile kept in registers."""

import math
from dataclasses import dataclass, field

from samediff.compiler.expressions import Axis, Expr, Load
from samediff.graph.sizes import Dim, nominal
from samediff.ops.primitives.weights import FUNCTION_WEIGHT

# Strides up to this are loaded as one wide vector and shuffled.
LARGEST_SHUFFLED_STRIDE = 4
# With more vectors at once, a function would run out of registers.
MOST_INTERLEAVED = 4


def is_function(node: Expr) -> bool:
    """Whether it is one long chain of instructions, each of which waits for the one before."""
    return node.weight == FUNCTION_WEIGHT and node.dtype.kind == "f"


@dataclass(frozen=True, eq=False)
class Span:
    """The range of one loop. `merged` axes have been folded into it, and stay at 0."""

    axis: Axis
    start: Dim
    stop: Dim
    # Its length is a multiple of this; is typically so long; and at most so long, if that is known.
    multiple: int
    typical: int
    most: int | None
    merged: tuple[Axis, ...] = ()
    # Its length is a multiple of `quantum`, or else that and `excess`. 0 if this is not known.
    quantum: int = 0
    excess: int = 0

    @classmethod
    def whole(cls, axis: Axis) -> Span:
        known = axis.extent if isinstance(axis.extent, int) else None
        return cls(axis, 0, axis.extent, known or 1, max(nominal(axis.extent), 1), known)

    @property
    def length(self) -> int | None:
        return self.stop if self.start == 0 and isinstance(self.stop, int) else None

    def around(self, inner: Span) -> Span:
        """One loop that does the work of this one and of a whole one inside it."""
        return Span(
            inner.axis,
            self.start * inner.stop,
            self.stop * inner.stop,
            self.multiple * inner.multiple,
            self.typical * inner.typical,
            self.most * inner.most if self.most and inner.most else None,
            (*self.merged, self.axis),
        )


@dataclass
class Tiling:
    """`outer` loops go over results, and `inner` ones reduce or run; the outermost comes first."""

    outer: list[Span]
    inner: list[Span]
    vector: Axis | None = None
    lanes: int = 1
    # How many steps (vectors, for the vector axis) each pass of a loop takes.
    unroll: dict[Axis, int] = field(default_factory=dict)
    # Into how many independent parts each reduction is split.
    ways: int = 1
    # Loads that should first be copied, so that the vector axis is contiguous in them.
    packed: list[Load] = field(default_factory=list)
    # Whether the values that the innermost loop does not change fit in registers.
    hoists: bool = True
    cost: float = 0.0
    # What an instruction of code was taken to cost.
    code_price: float = 0.0

    @property
    def spans(self) -> list[Span]:
        return self.outer + self.inner

    @property
    def has_loops(self) -> bool:
        return any(self.width(span.axis) != span.length for span in self.spans)

    def step(self, axis: Axis) -> int:
        return self.lanes if axis is self.vector else 1

    def width(self, axis: Axis) -> int:
        return self.unroll.get(axis, 1) * self.step(axis)

    def remainder_count(self, span: Span) -> int:
        """The steps in each pass over what whole tiles leave of a run-time length."""
        width = self.width(span.axis)
        if span.quantum and span.quantum % width == 0 and span.axis is not self.vector:
            return span.excess % width or width
        return max(math.gcd(span.multiple, width) // self.step(span.axis), 1)

    def interleaved(self, node: Expr) -> int:
        """At how many vectors of a tile an elementary function is computed together."""
        if not is_function(node) or self.lanes == 1 or self.vector not in node.axes:
            return 1
        return min(math.prod(n for a, n in self.unroll.items() if a in node.axes), MOST_INTERLEAVED)

    def can_pack(self, load: Load) -> bool:
        """A copy is indexed by the loops' own axes, which merging with a tile's rows would hide."""
        own = (span for span in self.spans if span.axis in load.axes)
        hidden = any(span.merged and span.start != 0 for span in own)
        return not hidden and load.guard is None and self.vector is not None

    def transposed_axis(self, load: Load) -> Axis | None:
        """The unrolled axis along which `load` can be read as a square of vectors."""
        square = [a for a, n in self.unroll.items() if n == self.lanes and a is not self.vector]
        if not square or self.inner or load.guard or not self.vector:
            return None
        is_even = load.stride_along(self.vector) is not None
        return next((axis for axis in square if is_even and load.stride_along(axis) == 1), None)
