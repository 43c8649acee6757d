"""One step of training: forward, backward and update in a single call."""

from collections.abc import Sequence
from typing import Protocol

from samediff.graph.dtypes import Array
from samediff.graph.graph import Graph
from samediff.graph.variable import SDVariable
from samediff.passes.plan import Request
from samediff.runtime.backends import BACKENDS
from samediff.runtime.function import Function
from samediff.training.data import Batch
from samediff.training.objective import Objective, total
from samediff.training.state import TrainingState
from samediff.training.update_rule import UpdateRule, Updates

# The loss, the number of examples on all ranks, and the values of the watched variables.
Outcome = tuple[float, int, Sequence[Array]]


class Step(Protocol):
    def __call__(self, batch: Batch) -> Outcome | None:
        """Train on a batch. None means that no process had any examples."""


class Functions(dict[tuple[str, ...], Function]):
    """One computation, by the names of the placeholders that are fed to it."""

    def __init__(
        self,
        graph: Graph,
        backend: str,
        outputs: Sequence[SDVariable],
        updates: Updates | None = None,
        training: bool = False,
    ) -> None:
        self._graph, self._backend = graph, BACKENDS[backend]
        self._wanted = outputs, updates or {}, training

    def __missing__(self, names: tuple[str, ...]) -> Function:
        request = Request([self._graph.find(name) for name in names], *self._wanted)
        function = self[names] = Function(self._graph, request, self._backend, single=False)
        return function


class LocalStep:
    def __init__(
        self,
        state: TrainingState,
        objective: Objective,
        backend: str,
        watched: Sequence[SDVariable],
    ) -> None:
        rule = self._rule = UpdateRule(state, objective)
        with state.graph.aside():
            gradients, loss = objective.gradients(), total(objective.losses)
            # Only what waits for the last check can be computed in place, over the old weights.
            permit = rule.permit(loss, rule.measures(gradients))
            updates = rule.stepped([g * permit for g in gradients]) | objective.statistics
        self.functions = Functions(state.graph, backend, [loss, *watched], updates, training=True)

    def __call__(self, batch: Batch) -> Outcome | None:
        names, arrays, size = batch
        if not size:
            return None
        self._rule.set_dials()
        loss, *values = self.functions[names](*arrays)
        return float(loss), size, values
