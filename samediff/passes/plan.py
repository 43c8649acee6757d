"""A request for results, and the graph of primitives that answers it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from samediff.graph.function import DifferentialFunction
from samediff.graph.sizes import Atom, Dim, Size, substitute
from samediff.graph.traversal import ancestors
from samediff.graph.variable import SDVariable


@dataclass(frozen=True)
class Request:
    """What a function computes, in variables of the user's graph."""

    inputs: Sequence[SDVariable]
    outputs: Sequence[SDVariable]
    updates: dict[SDVariable, SDVariable] = field(default_factory=dict)
    training: bool = False


@dataclass(frozen=True)
class Plan:
    """A request in primitives, for feeds of the inputs' shapes that meet `conditions`.

    A stored variable shares its `value` with the user's, so reading and updating it needs no copy.
    """

    inputs: Sequence[SDVariable]
    outputs: Sequence[SDVariable]
    updates: dict[SDVariable, SDVariable]
    # Sizes that must be 0.
    conditions: Sequence[Dim]

    @property
    def results(self) -> list[SDVariable]:
        return [*self.outputs, *self.updates.values()]

    @cached_property
    def ops(self) -> list[DifferentialFunction]:
        return ancestors(self.results)[0]

    @cached_property
    def stored(self) -> list[SDVariable]:
        """The variables and constants that it reads or updates."""
        leaves = dict.fromkeys([*ancestors(self.results)[1], *self.updates])
        return [x for x in leaves if x.value is not None]

    @cached_property
    def symbols(self) -> dict[Atom, tuple[int, int]]:
        """For each unknown of the inputs' shapes, an input and an axis that has that size."""
        return {
            size.atom: (i, axis)
            for i, x in enumerate(self.inputs)
            for axis, size in enumerate(x.sizes)
            if isinstance(size, Size) and size.atom and not size.atom.operands
        }

    def sizes_for(self, shapes: Sequence[tuple[int, ...]]) -> dict[Atom, int] | None:
        """The value of each symbol, or None if this plan is not for such feeds."""
        if [len(shape) for shape in shapes] != [x.ndim for x in self.inputs]:
            return None
        values = {symbol: shapes[i][axis] for symbol, (i, axis) in self.symbols.items()}
        expected = [(n, m) for x, shape in zip(self.inputs, shapes) for n, m in zip(x.sizes, shape)]
        expected += [(condition, 0) for condition in self.conditions]
        return values if all(substitute(n, values) == m for n, m in expected) else None
