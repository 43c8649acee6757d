"""Checking the arrays that a user feeds against the placeholders that they are for."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from samediff.errors import FeedError, FeedShapeError, suggest
from samediff.graph.conversion import convert
from samediff.graph.dtypes import Array
from samediff.graph.graph import Graph
from samediff.graph.sizes import Dim
from samediff.graph.traversal import ancestors
from samediff.graph.types import axis_name, format_shape
from samediff.graph.variable import Feeds, Reference, SDVariable, VariableType


class FeedReader:
    """Turns what a user passes for `inputs` into arrays of their dtypes."""

    def __init__(self, inputs: Sequence[SDVariable]) -> None:
        self._inputs = inputs
        self._dtypes = [x.dtype for x in inputs]
        self._roles = [f"the feed for {x.label}" for x in inputs]

    def converted(self, values: Sequence[Any]) -> tuple[Array, ...]:
        if len(values) != len(self._inputs):
            names = ", ".join(x.label for x in self._inputs)
            raise FeedError(
                f"the function takes {len(self._inputs)} arrays ({names}), not {len(values)}"
            )
        return tuple(map(convert, values, self._dtypes, self._roles))

    def checked(self, values: Sequence[Any]) -> tuple[Array, ...]:
        """The converted arrays, once their shapes are seen to fit."""
        arrays = self.converted(values)
        self.require_shapes(arrays)
        return arrays

    def require_shapes(self, arrays: Sequence[Array]) -> None:
        seen: dict[Dim, tuple[int, SDVariable]] = {}
        for x, array in zip(self._inputs, arrays):
            if x.type.sizes is None:
                continue
            if array.ndim != x.ndim or any(
                isinstance(want, int) and want != have for want, have in zip(x.sizes, array.shape)
            ):
                raise FeedShapeError(
                    f"the feed for {x.label} has shape {format_shape(array.shape)},"
                    f" but {format_shape(x.sizes)} is declared"
                )
            for size, have in zip(x.sizes, array.shape):
                first, where = seen.setdefault(size, (have, x))
                if first != have:
                    axis = repr(axis_name(size)) if axis_name(size) else "that they share"
                    raise FeedShapeError(
                        f"axis {axis} has size {first} in the feed for {where.label},"
                        f" but {have} in that for {x.label}"
                    )


def fed_placeholder(graph: Graph, key: Reference) -> SDVariable:
    """The placeholder that a key of a feed dict stands for."""
    if isinstance(key, str) and key not in graph.variables:
        names = [x.name for x in graph.placeholders()]
        hint = suggest(key, names) or f"The placeholders are: {', '.join(names) or 'none'}."
        raise FeedError(f"there is a feed for {key!r}, but no such placeholder", hint)
    variable = graph.find(key)
    if variable.variable_type is not VariableType.PLACEHOLDER:
        hint = "Use set_array to change a stored value, or make it an input of sd.function."
        raise FeedError(f"{variable.label} is fed, but it is not a placeholder", hint)
    return variable


def fed_placeholders(graph: Graph, feeds: Feeds | None) -> dict[SDVariable, Any]:
    if not isinstance(feeds, Mapping | None):
        raise FeedError(f"feeds must be a dict by placeholder, not {type(feeds).__name__}")
    return {fed_placeholder(graph, key): value for key, value in (feeds or {}).items()}


def require_inputs(inputs: Sequence[SDVariable], wanted: Iterable[SDVariable]) -> None:
    given = set(inputs)
    if len(given) < len(inputs):
        twice = next(x for x in inputs if sum(x is other for other in inputs) > 1)
        raise FeedError(f"{twice.label} is given twice")
    leaves = ancestors(wanted, given.__contains__)[1]
    missing = [f"{x.label} {x.type}" for x in leaves if x.value is None and x not in given]
    if missing:
        raise FeedError(f"no feed is given for {', '.join(missing)}")
