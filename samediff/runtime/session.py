"""Running a graph by names and feed dicts, with one compiled function for each kind of call."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from samediff.autodiff.gradients import gradients
from samediff.autodiff.loss import loss_variables
from samediff.errors import ArgumentError, FeedError, GraphError
from samediff.graph.dtypes import Array
from samediff.graph.graph import Graph
from samediff.graph.seams import execution
from samediff.graph.trees import leaves
from samediff.graph.variable import Feeds, Reference, References, SDVariable, as_tuple, as_variable
from samediff.passes.plan import Request
from samediff.runtime.backends import BACKENDS
from samediff.runtime.feeds import fed_placeholder
from samediff.runtime.function import Function, NestedFunction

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
        outputs: References | dict[Any, Any],
        updates: Mapping[Any, Any] | Iterable[tuple[Any, Any]],
        training: bool,
    ) -> Function:
        find = self._graph.find
        single, updates = isinstance(outputs, SDVariable | str), dict(updates)
        form = outputs if isinstance(outputs, dict) else as_tuple(outputs)
        values = [
            y if isinstance(y, str) else as_variable(y, self._graph) for y in updates.values()
        ]
        request = Request(
            [find(x) for x in inputs],
            self._results(leaves(form)),
            dict(zip(map(find, updates), self._results(values))),
            training,
        )
        if isinstance(form, dict) or not all(isinstance(y, SDVariable | str) for y in form):
            return NestedFunction(self._graph, request, BACKENDS[self.backend], form)
        return Function(self._graph, request, BACKENDS[self.backend], single)

    def _results(self, wanted: Sequence[Reference]) -> list[SDVariable]:
        results = [self._graph.find(y) for y in wanted]
        for y in results:
            if y.scope is not self._graph:
                raise GraphError(f"{y.label} is inside a body, so it has no single value")
        return results

    def evaluate(self, variable: SDVariable, feeds: Feeds | None, training: bool) -> Array:
        return self.run(feeds, (variable,), None, training)[1][0]

    def run(
        self,
        feeds: Feeds | None,
        wanted: tuple[Any, ...],
        wrt: tuple[Any, ...] | None,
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
            key = (wanted, wrt, bool(training), *feeds.keys())
            function, names, prepared_at = self._prepared[key]
        except KeyError:
            prepared_at = None
        except AttributeError:
            raise FeedError(
                f"feeds must be a dict by placeholder, not {type(feeds).__name__}"
            ) from None
        except TypeError:  # Lists cannot be part of a key.
            return self.run(feeds, self._listed(wanted), wrt and self._listed(wrt), training)
        if prepared_at != state:
            if len(self._prepared) >= _MOST_REMEMBERED:
                del self._prepared[next(iter(self._prepared))]
            function, names, _ = self._prepared[key] = (
                *self._prepare(feeds, wanted, wrt, training),
                state,
            )
        return names, function(*feeds.values())

    def _listed(self, references: Sequence[Any]) -> tuple[SDVariable, ...]:
        return tuple(map(self._graph.find, leaves(references)))

    def _prepare(
        self,
        feeds: Feeds,
        wanted: Sequence[Reference],
        wrt: Sequence[Reference] | None,
        training: bool,
    ) -> tuple[Function, list[str]]:
        graph = self._graph
        inputs = [fed_placeholder(graph, key) for key in feeds]
        outputs = self._results(wanted)
        names = [y.name for y in outputs]
        if wrt is not None:
            xs = [graph.find(x) for x in wrt] or graph.trainable()
            with graph.aside():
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
