"""The loop of `fit`."""

from __future__ import annotations

import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any

from samediff.errors import ArgumentError, DTypeError, NonFiniteError, SameDiffError
from samediff.graph.variable import SDVariable, as_tuple
from samediff.training.config import TrainingConfig
from samediff.training.data import (
    Batch,
    Batching,
    Data,
    Part,
    no_examples,
    open_data,
    require_passes,
)
from samediff.training.distributed.cluster import Cluster, world
from samediff.training.distributed.replicas import gather_state, synchronize
from samediff.training.distributed.steps import distributed_step
from samediff.training.evaluation import scores_on
from samediff.training.history import History
from samediff.training.interrupts import Interrupts
from samediff.training.listeners import Listener, ProgressBar
from samediff.training.metrics import Tally
from samediff.training.objective import Objective
from samediff.training.run import Run
from samediff.training.settings import as_count, name_of, require_kind
from samediff.training.state import EpochProgress
from samediff.training.step import LocalStep, Step

if TYPE_CHECKING:
    from samediff.same_diff import SameDiff

_NO_BATCH: Batch = ((), [], 0)
_HOOKS = ("fit_start", "epoch_start", "iteration_done", "epoch_end", "fit_end")


def fit(
    sd: SameDiff,
    data: Data,
    epochs: int,
    config: TrainingConfig | None,
    settings: Mapping[str, Any],
    validation: Data | None,
    validation_frequency: int,
    listeners: Listener | Sequence[Listener],
    progress: bool | None,
) -> History:
    config = config or sd.training_state.config or TrainingConfig()
    require_kind(config, TrainingConfig, "config", "TrainingConfig(Adam())")
    config = config.changed(settings)
    if settings.get("batch_size") and not isinstance(data, Mapping):
        raise ArgumentError("batch_size is for a dict of arrays; an iterable gives ready batches")
    cluster = world() if config.distributed else Cluster()
    with cluster.failing_together():
        trainer = Trainer(sd, config, cluster, as_tuple(listeners))
        trainer.open(data, epochs, validation, validation_frequency)
        try:
            history = trainer.train(_is_terminal() if progress is None else progress)
        except NonFiniteError:  # All ranks are here, and may go on to save or to train again.
            gather_state(sd.training_state, cluster)
            raise
        gather_state(sd.training_state, cluster)
    return history


def _is_terminal() -> bool:
    return hasattr(sys.stderr, "isatty") and sys.stderr.isatty()


class Trainer:
    def __init__(
        self, sd: SameDiff, config: TrainingConfig, cluster: Cluster, listeners: Sequence[Any]
    ) -> None:
        for listener in listeners:
            if isinstance(listener, type) or not any(hasattr(listener, hook) for hook in _HOOKS):
                raise DTypeError(f"a listener must be a Listener, not {listener!r:.60}")
        self._sd, self._state, self._config, self._cluster = sd, sd.training_state, config, cluster
        self._listeners, self._interrupts = list(listeners), Interrupts()
        required = [
            x for each in listeners for x in as_tuple(getattr(each, "required_variables", ()))
        ]
        self._watched = tuple(
            dict.fromkeys([*Tally(config.metrics).variables, *map(name_of, required)])
        )

    def open(self, data: Data, epochs: int, validation: Data | None, frequency: int) -> None:
        """Check the names and the data, and only then take on the configuration."""
        graph, config, cluster = self._state.graph, self._config, self._cluster
        objective = Objective(graph, config)
        watched = [graph.find(name) for name in self._watched]
        seed = int(graph.random_state.get_arr()[0]) if config.seed is None else config.seed
        is_split = config.distributed is not None and not config.distributed.sharded
        batching = Batching(
            config.batch_size,
            cluster.from_first(seed) if config.shuffle else None,
            config.drop_last,
            Part(cluster.rank, cluster.size) if is_split else Part(),
        )
        self._source = open_data(graph, data, batching)
        # Only rank 0 need have found a checkpoint, from which a script works out its epochs.
        epochs, frequency = self._epochs, self._frequency = cluster.from_first(
            (as_count(epochs, "epochs", least=0), as_count(frequency, "validation_frequency"))
        )
        require_passes(self._source, epochs)
        self._validation = None
        if validation is not None:
            in_order = Batching(config.batch_size)
            self._validation = open_data(graph, validation, in_order, "the validation data")
            require_passes(self._validation, -(-epochs // frequency))
        self._layout = "; ".join(cluster.from_each(self._source.layout))
        self._state.configure(config)
        synchronize(self._state, cluster, self._source)
        self._step = self._build_step(objective, watched)

    def _build_step(self, objective: Objective, watched: list[SDVariable]) -> Step:
        state, config, backend = self._state, self._config, self._sd.backend
        if self._cluster.size > 1:
            return distributed_step(state, objective, backend, watched, self._cluster)
        key = config, self._watched, *map(id, objective.losses)
        return state.remembered("step", key, lambda: LocalStep(state, objective, backend, watched))

    def train(self, shows_progress: bool) -> History:
        state = self._state
        if state.progress is not None and state.progress.layout != self._layout:
            state.progress = None
        with ExitStack() as stack:
            stack.enter_context(self._interrupts.watched())
            if shows_progress and self._cluster.rank == 0:
                self._listeners.append(stack.enter_context(closing(self._progress_bar())))
            validates = self._cluster.from_first(self._validation is not None)
            frequency = self._frequency if validates else None
            run = self._run = Run(self._sd, self._cluster, self._listeners, frequency)
            self._notifiers = {hook: run.notifier(hook) for hook in _HOOKS}
            self._notify("fit_start")
            last = state.epoch + self._epochs
            while state.epoch < last and not run.stopped:
                self._epoch()
            self._notify("fit_end")
        state.notes = {}
        return run.history

    def _progress_bar(self) -> ProgressBar:
        length, progress = self._source.length, self._state.progress
        return ProgressBar(length and length * self._epochs - (progress.batches if progress else 0))

    def _notify(self, hook: str) -> None:
        if notify := self._notifiers[hook]:
            notify()

    def _epoch(self) -> None:
        state, run, cluster = self._state, self._run, self._cluster
        self._notify("epoch_start")
        started, sent, tally = time.perf_counter(), cluster.bytes_sent, Tally(self._config.metrics)
        progress = state.progress or EpochProgress(self._layout)
        if run.stopped or not self._steps(progress, tally):
            return
        if not progress.examples:
            raise no_examples(self._source)
        state.progress, state.epoch = None, state.epoch + 1
        run.scores = {"loss": progress.weighted_loss / progress.examples}
        if tally.variables:
            run.scores |= tally.scores(*cluster.from_each(tally.rows))
        costs = {"seconds": time.perf_counter() - started}
        if cluster.size > 1:
            costs["bytes_sent"] = cluster.bytes_sent - sent
        if run.is_validation_epoch:
            run.scores |= cluster.from_first(self._validate() if cluster.rank == 0 else {})
        run.scores |= costs
        run.history.add(state.epoch, run.scores)
        self._notify("epoch_end")

    def _validate(self) -> dict[str, Any]:
        assert self._validation is not None
        scores = scores_on(self._validation, self._state, self._config, self._sd.backend)
        return {f"val_{name}": value for name, value in scores.items()}

    def _steps(self, progress: EpochProgress, tally: Tally) -> bool:
        """Train on the rest of the epoch; tell whether its end was reached."""
        state, run, interrupts = self._state, self._run, self._interrupts
        notify = self._notifiers["iteration_done"]
        # A rank that has run out of batches keeps stepping, with none, until all have.
        for batch in chain(self._source.batches(state.epoch, progress.batches), repeat(_NO_BATCH)):
            interrupts.hold()
            try:
                outcome = self._step(batch)
                if outcome is None:
                    break
                run.loss, examples, values = outcome
                state.count_step(progress, run.loss, examples)
            except SameDiffError as error:
                raise self._located(error, progress, batch) from None
            finally:
                interrupts.release()
            if self._watched:
                run.values = dict(zip(self._watched, values))
                if values:
                    tally.add(run.values)
            if notify:
                notify()
                if run.stopped:
                    return False
        return True

    def _located(
        self, error: SameDiffError, progress: EpochProgress, batch: Batch
    ) -> SameDiffError:
        place = f"in batch {progress.batches + 1} of epoch {self._state.epoch + 1}"
        error.context.append(f"{place}; the weights are those from before that batch")
        if isinstance(error, NonFiniteError):
            names, arrays, _ = batch
            error.feeds = dict(zip(names, arrays))
            error.hint = "Look for NaN in the data, lower the learning rate, or clip the gradients."
        return error
