"""Running a graph by names and feed dicts, with one compiled function for each kind of call."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from samediff.autodiff.gradients import gradients
from samediff.autodiff.loss import loss_variables
from samediff.errors import ArgumentError, DTypeError, FeedError, GraphError
from samediff.graph.dtypes import Array
from samediff.graph.graph import Graph
from samediff.graph.scope import Scope
from samediff.graph.seams import execution
from samediff.graph.variable import Feeds, Reference, SDVariable
from samediff.passes.plan import Request
from samediff.runtime.backends import BACKENDS
from samediff.runtime.feeds import fed_placeholder
from samediff.runtime.function import Function

_MOST_REMEMBERED = 256

# The function for one kind of call, the names of its results, and the graph's state at the time.
Prepared = tuple[Function, Sequence[str], Any]


class Session:
    def __init__(self, graph: Graph, backend: str) -> None:
        if backend not in BACKENDS:
            raise ArgumentError(f"backend must be one of {list(BACKENDS)}, not {backend!r}")
        self._graph, self.backend = graph, backend
        self._prepared: dict[Any, Prepared] = {}
        graph.evaluate = self.evaluate

    def function(
        self,
        inputs: Sequence[Reference],
        outputs: Reference | Sequence[Reference],
        updates: Mapping[Any, Any],
        training: bool,
    ) -> Function:
        find = self._graph.find
        single = isinstance(outputs, SDVariable | str)
        request = Request(
            [find(x) for x in inputs],
            [find(y) for y in ([outputs] if isinstance(outputs, SDVariable | str) else outputs)],
            {find(x): find(y) for x, y in updates.items()},
            training,
        )
        return Function(self._graph, request, BACKENDS[self.backend], single)

    def evaluate(self, variable: SDVariable, feeds: Feeds | None, training: bool) -> Array:
        return self.run(feeds, (variable,), None, training)[1][0]

    def run(
        self,
        feeds: Feeds | None,
        wanted: tuple[Reference, ...],
        wrt: tuple[Reference, ...] | None,
        training: bool,
    ) -> tuple[Sequence[str], tuple[Array, ...]]:
        """The names and values of `wanted`, then those of `wrt` with the loss's gradients."""
        graph, feeds = self._graph, {} if feeds is None else feeds
        # Which variables are the loss and the default `wrt` changes as the graph grows.
        state = (
            graph.version
            if wrt is None
            else (graph.version, len(graph.variables), *map(id, graph.losses))
        )
        try:
            key = (wanted, wrt, training, *feeds.keys())
            function, names, prepared_at = self._prepared[key]
        except KeyError:
            prepared_at = None
        except AttributeError:
            raise FeedError(
                f"feeds must be a dict by placeholder, not {type(feeds).__name__}"
            ) from None
        except TypeError:
            raise DTypeError("name the wanted variables one by one, not in a list") from None
        if prepared_at != state:
            if len(self._prepared) >= _MOST_REMEMBERED:
                del self._prepared[next(iter(self._prepared))]
            function, names, _ = self._prepared[key] = (
                *self._prepare(feeds, wanted, wrt, training),
                state,
            )
        return names, function(*feeds.values())

    def _prepare(
        self,
        feeds: Feeds,
        wanted: Sequence[Reference],
        wrt: Sequence[Reference] | None,
        training: bool,
    ) -> tuple[Function, list[str]]:
        graph = self._graph
        inputs = [fed_placeholder(graph, key) for key in feeds]
        outputs = [graph.find(y) for y in wanted]
        for y in outputs:
            if y.scope is not graph:
                raise GraphError(f"{y.label} is inside a body, so it has no single value")
        names = [y.name for y in outputs]
        if wrt is not None:
            xs = [graph.find(x) for x in wrt] or graph.trainable()
            with Scope(graph, scratch=True).entered():  # The user's graph gains nothing.
                outputs += gradients(loss_variables(graph), xs)
            names += [x.name for x in xs]
        request = Request(inputs, outputs, {}, training)
        return Function(graph, request, BACKENDS[self.backend], single=False), names


def _run_eagerly(record: Callable[[], Sequence[SDVariable]]) -> tuple[Array, ...]:
    graph = Graph()
    with graph.entered():
        outputs = record()
    return Session(graph, "numpy").run(None, tuple(outputs), None, training=False)[1]


execution["eagerly"] = _run_eagerly
