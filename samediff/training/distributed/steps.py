"""Steps that several ranks make together. Every rank ends each one with the same weights."""

from collections.abc import Sequence

import numpy as np

from samediff.graph.dtypes import Array, real_dtype, widened
from samediff.graph.variable import SDVariable
from samediff.ops.base.shaping import as_type
from samediff.runtime.function import Function
from samediff.training.config import TrainingConfig
from samediff.training.data import Batch
from samediff.training.distributed.cluster import Cluster, MpiCluster
from samediff.training.distributed.encoder import Encoder
from samediff.training.distributed.packing import Packed
from samediff.training.distributed.replicas import RESIDUAL
from samediff.training.objective import Objective, total
from samediff.training.state import TrainingState, unlisted_variable
from samediff.training.step import Functions, Outcome, Step
from samediff.training.strategies import GradientSharing
from samediff.training.update_rule import UpdateRule, Updates

_ODD_CONSTANT = 0x9E3779B97F4A7C15


def distributed_step(
    state: TrainingState,
    objective: Objective,
    backend: str,
    watched: Sequence[SDVariable],
    cluster: Cluster,
) -> Step:
    assert isinstance(cluster, MpiCluster)
    kind = (
        SharingStep if isinstance(objective.config.distributed, GradientSharing) else AllReduceStep
    )
    return kind(state, objective, backend, watched, cluster)


class DistributedStep:
    """Each rank takes the gradient of its examples' part of the whole batch's loss.

    They then add up a small report (the loss, a measure of each gradient, and the statistics), so
    that all accept the step or none does.
    """

    def __init__(
        self,
        state: TrainingState,
        objective: Objective,
        backend: str,
        watched: Sequence[SDVariable],
        cluster: MpiCluster,
    ) -> None:
        graph, config = state.graph, objective.config
        assert config.distributed is not None
        self._state, self._backend, self._cluster = state, backend, cluster
        self._weights, statistics = objective.weights, objective.statistics
        self._rule = rule = UpdateRule(state, objective)
        reduction = config.distributed.reduction
        is_sum = objective.sums_examples() if reduction is None else reduction == "sum"
        # This rank's share of the examples in the step.
        self._share = np.zeros(())
        self._gradients = Packed(graph, self._weights)
        with graph.aside():
            gradients, loss = objective.gradients(), total(objective.losses)
            if not is_sum:
                gradients, loss = [self._weighted(g) for g in gradients], self._weighted(loss)
            scalars = [loss, *rule.measures(gradients)]
            self._report = Packed(graph, [*scalars, *statistics])
            reported = [*scalars, *map(self._weighted, statistics.values())]
            stored = dict(zip([*self._gradients.parts, *self._report.parts], gradients + reported))
            self._backward = Functions(graph, backend, watched, stored, training=True)
            loss, *measures = self._report.parts[: len(scalars)]
            averaged = dict(zip(statistics, self._report.parts[len(scalars) :]))
            self._accept = self._function(averaged, rule.permit(loss, measures))
            self._record_update(config)

    def _record_update(self, config: TrainingConfig) -> None:
        raise NotImplementedError

    def _update(self) -> None:
        raise NotImplementedError

    def __call__(self, batch: Batch) -> Outcome | None:
        size = batch[2]
        examples = np.array([size])
        self._cluster.add_up(examples)
        if not examples[0]:
            return None
        self._share[()] = size / examples[0]
        self._rule.set_dials()
        values = self._take_gradients(batch)
        self._cluster.add_up(self._report.vector)
        self._accept()
        self._update()
        self._random_state[1] += 1
        return float(self._report.vector[0]), int(examples[0]), values

    def _take_gradients(self, batch: Batch) -> Sequence[Array]:
        names, arrays, size = batch
        if not size:
            self._gradients.vector.fill(0)
            self._report.vector.fill(0)
            return ()
        # Each rank needs dropout masks of its own.
        random_state = self._random_state
        common = random_state.copy()
        random_state[0] ^= self._cluster.rank * _ODD_CONSTANT % 2**64
        try:
            values: Sequence[Array] = self._backward[names](*arrays)
        finally:
            random_state[:] = common
        return values

    @property
    def _random_state(self) -> Array:
        value = self._state.graph.random_state.value
        assert value is not None
        return value

    def _share_for(self, x: SDVariable) -> SDVariable:
        share = unlisted_variable(self._state.graph, self._share)
        return as_type(share, real_dtype(widened(x.dtype)))

    def _weighted(self, x: SDVariable) -> SDVariable:
        return x * self._share_for(x)

    def _packed_gradients(self) -> list[SDVariable]:
        return [as_type(g, widened(w.dtype)) for g, w in zip(self._gradients.parts, self._weights)]

    def _function(self, updates: Updates, *outputs: SDVariable) -> Function:
        return Functions(self._state.graph, self._backend, outputs, updates)[()]


class AllReduceStep(DistributedStep):
    def _record_update(self, config: TrainingConfig) -> None:
        self._apply = self._function(self._rule.stepped(self._packed_gradients()))

    def _update(self) -> None:
        self._cluster.add_up(self._gradients.vector)
        self._apply()


class SharingStep(DistributedStep):
    def _record_update(self, config: TrainingConfig) -> None:
        assert isinstance(config.distributed, GradientSharing)
        state, residual = self._state, Packed(self._state.graph, self._weights)
        for w, array in zip(self._weights, residual.arrays):
            array[...] = state.slots.get((RESIDUAL, w), 0)
            state.slots[RESIDUAL, w] = array
        # The updater sees an estimate of the whole batch's gradient, and the ranks' steps are
        # averaged. So they add up to the same size of step whatever the updater.
        steps, updates = self._rule.steps(
            [g / self._share_for(g) for g in self._packed_gradients()]
        )
        updates |= {r: r + self._weighted(step) for r, step in zip(residual.parts, steps)}
        self._accumulate = self._function(updates)
        received = self._gradients  # By then they have been used.
        self._encoder = Encoder(state, config.distributed, self._backend, residual, received)
        self._apply = self._function({w: w - u for w, u in zip(self._weights, received.parts)})

    def _update(self) -> None:
        if self._share:
            self._accumulate()
        self._encoder.decode(self._cluster.exchanged(self._encoder.encode()))
        self._apply()
