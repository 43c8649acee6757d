"""The types of values that reach a point by two paths: around a loop, or through a branch.

A Python number has no dtype or shape of its own yet, and an empty TensorArray no shape for its
slots. Each takes what the other path gives.
"""

from collections.abc import Sequence

from samediff.graph.dtypes import promote
from samediff.graph.function import Revealed
from samediff.graph.graph import Graph
from samediff.graph.replay import Body
from samediff.graph.scope import Scope, current_scope
from samediff.graph.sizes import Atom, Dim, sources
from samediff.graph.types import TensorType, joined_element
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.elementwise import Cast
from samediff.ops.primitives.movement import broadcast

_MOST_ROUNDS = 16


class _Sketch(Graph):
    """A throwaway graph inside a scope, so that the sizes which that scope knows hold in it too."""

    def __init__(self, outer: Scope) -> None:
        super().__init__()
        self.lineage, self._outer = (*outer.lineage, self), outer.root
        self.inferred = outer.root.inferred  # Or each level of nesting would double the work.

    def resolve(self, symbol: Atom) -> Dim:
        return self._outer.resolve(symbol)


def result_types(
    body: Body, parameters: Sequence[TensorType], captured: Sequence[SDVariable]
) -> list[TensorType]:
    """What `body` gives for parameters of these types, found without recording it here."""
    scratch = Scope(_Sketch(current_scope()), scratch=True)
    stand_ins = [SDVariable(scratch.root, x.type, x.variable_type, value=x.value) for x in captured]
    with scratch.entered():
        return [y.type for y in body.call([SDVariable(scratch, t) for t in parameters], stand_ins)]


def settled_types(
    body: Body,
    initial: Sequence[SDVariable],
    rows: Sequence[TensorType],
    captured: Sequence[SDVariable],
    changing_axes: Sequence[Sequence[int]] = (),
) -> list[TensorType]:
    """The state's types once Python numbers and TensorArrays have taken those the body gives."""
    types = [x.type for x in initial]
    if not any(t.weak or t.element for t in types):
        return types
    for _ in range(_MOST_ROUNDS):
        state = map(opened, types, changing_axes) if changing_axes else types
        results = result_types(body, [*state, *rows], captured)
        types, previous = list(map(meeting_type, types, results)), types
        if types == previous:
            break
    return types


def meeting_type(a: TensorType, b: TensorType) -> TensorType:
    """The type of a value that comes by two paths, where weak scalars and slots leave it open."""
    if a.element:
        return a._replace(element=joined_element(a.element, b.element))
    if not a.weak and not b.weak:
        return a
    dtype = promote(a.promotes_as, b.promotes_as)
    return TensorType(dtype, b.sizes if a.weak else a.sizes, a.weak and b.weak)


def adapted(x: SDVariable, described: TensorType) -> SDVariable:
    """A weak scalar in the type that it has settled on. Other values must have theirs already."""
    if not x.type.weak or promote(x.type.promotes_as, described.dtype) != described.dtype:
        return x
    converted = Cast(dtype=described.dtype, weak=described.weak).apply(x)[0]
    shape = described.sizes or ()
    # A size that only the other path reveals cannot be taken on; the mismatch is reported later.
    known = all(current_scope().is_inside(y.scope) for size in shape for y in sources(size))
    return broadcast(converted, shape) if known else converted


def opened(described: TensorType, axes: Sequence[int]) -> TensorType:
    """The same type, with a new unknown size along each of `axes`."""
    sizes = tuple(Revealed().size if i in axes else n for i, n in enumerate(described.sizes or ()))
    return described._replace(sizes=sizes) if axes else described
