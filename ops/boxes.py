"""Arrays whose sizes vary, carried through the loop and the branch, whose shapes are fixed.

Such an array travels as scalars: a list that holds its elements, and its varying sizes.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from samediff.errors import ShapeError
from samediff.graph.dtypes import INT64
from samediff.graph.scope import current_scope
from samediff.graph.shapes import require_equal, require_rank
from samediff.graph.sizes import Dim, product, sources
from samediff.graph.types import UNEVEN, TensorType
from samediff.graph.variable import SDVariable, constant
from samediff.ops.primitives.control import STEP, Loop, loop
from samediff.ops.primitives.indexing import Gather, checked
from samediff.ops.primitives.lists import EmptyList, ListGet, ListPut, flow_type
from samediff.ops.primitives.movement import reshaped
from samediff.ops.sizes import revealed_size, size_value


@dataclass(frozen=True)
class Box:
    """For arrays like `type`, but of any size along `axes`. Without axes, they travel as such."""

    type: TensorType
    axes: tuple[int, ...] = ()

    @property
    def packed_types(self) -> list[TensorType]:
        if not self.axes:
            return [self.type]
        return [flow_type(TensorType(self.type.dtype, (UNEVEN,))), *[STEP] * len(self.axes)]

    def pack(self, x: SDVariable) -> list[SDVariable]:
        if not self.axes:
            return [x]
        fixed = self.type.sizes or ()
        require_rank(x.sizes, len(fixed), "an array whose sizes may change")
        for axis in sorted({*range(x.ndim)} - {*self.axes}):
            require_equal(fixed[axis], x.sizes[axis], f"axis {axis} changes from {{0}} to {{1}}")
        empty = EmptyList(dtype=self.type.dtype, shape=(UNEVEN,))()
        flow = ListPut()(empty, constant(0, INT64), reshaped(x, (x.size,)))
        return [flow, *(size_value(x.sizes[axis]).astype(INT64) for axis in self.axes)]

    def unpack(self, packed: Iterator[SDVariable]) -> SDVariable:
        flow = next(packed)
        return self.open(flow, [revealed_size(next(packed)) for _ in self.axes])

    def open(self, flow: SDVariable, sizes: Sequence[Dim]) -> SDVariable:
        if not self.axes:
            return flow
        shape = list(
            (dict(enumerate(self.type.sizes or ())) | dict(zip(self.axes, sizes))).values()
        )
        get = ListGet(dtype=self.type.dtype, shape=(product(shape),))
        return reshaped(get(flow, constant(0, INT64)), shape)


def packed(boxes: Iterable[Box], values: Iterable[SDVariable]) -> list[SDVariable]:
    return [part for box, x in zip(boxes, values) for part in box.pack(x)]


def unpacked(boxes: Iterable[Box], parts: Iterable[SDVariable]) -> list[SDVariable]:
    supply = iter(parts)
    return [box.unpack(supply) for box in boxes]


class Stacking:
    """Stacks what the steps of a loop give, even if only running them shows the shapes to agree."""

    def items(self, values: Sequence[SDVariable]) -> list[SDVariable]:
        """What the body should return for `values`."""
        body = current_scope()

        def varies(size: Dim) -> bool:
            return any(x.scope.is_inside(body) for x in sources(size))

        self._boxes = [
            Box(y.type, tuple(i for i, n in enumerate(y.type.sizes or ()) if varies(n)))
            for y in values
        ]
        return packed(self._boxes, values)

    def stacked(self, done: Loop) -> list[SDVariable]:
        supply = iter(done.stacks)
        return [_stacked(box, supply) for box in self._boxes]


def _stacked(box: Box, stacks: Iterator[SDVariable]) -> SDVariable:
    flows = next(stacks)
    if not box.axes:
        return flows
    sizes = [_common_size(next(stacks), axis) for axis in box.axes]
    return loop(lambda i: [box.open(Gather()(flows, i), sizes)], [], flows.sizes[0]).stacks[0]


def _common_size(sizes: SDVariable, axis: int) -> Dim:
    most = sizes.max(initial=0)
    least = sizes.min(initial=most)
    reason = f"results with sizes {{0}} and {{1}} along axis {axis} cannot be stacked"
    return revealed_size(checked(most, least == most, ShapeError, reason, least, most))
