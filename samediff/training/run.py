"""Run: one call of `fit`, as its listeners see it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from samediff.graph.dtypes import Array
from samediff.training.distributed.cluster import Cluster
from samediff.training.distributed.replicas import gather_state
from samediff.training.history import History
from samediff.training.listeners import Listener
from samediff.training.metrics import Scores
from samediff.training.state import Notes

if TYPE_CHECKING:
    from samediff.same_diff import SameDiff


class Run:
    """`loss` and `values` are of the last step, from before its update, and `scores` of the last
    epoch. `iteration` and `epoch` count those that are complete, over all of the model's training.
    """

    def __init__(
        self,
        sd: SameDiff,
        cluster: Cluster,
        listeners: Sequence[Listener],
        validation_frequency: int | None,
    ) -> None:
        self.sd, self.rank, self.history = sd, cluster.rank, History()
        self.loss = float("nan")
        self.values: dict[str, Array] = {}
        self.scores: Scores = {}
        self.stopped = False
        self._cluster, self._listeners = cluster, listeners
        self._validation_frequency = validation_frequency
        self._actions: list[Callable[[Run], None]] = []

    @property
    def iteration(self) -> int:
        return self.sd.training_state.iteration

    @property
    def epoch(self) -> int:
        return self.sd.training_state.epoch

    @property
    def validates(self) -> bool:
        return self._validation_frequency is not None

    @property
    def is_validation_epoch(self) -> bool:
        """Whether the epoch that ended last is one to validate after."""
        return self._validation_frequency is not None and (
            (self.epoch - 1) % self._validation_frequency == 0
        )

    def notes(self, owner: str) -> Notes:
        """Arrays, by names or variables, that a listener keeps until `fit` is complete.

        They are saved with the model, so a run that is resumed finds them again.
        """
        return self.sd.training_state.notes.setdefault(owner, {})

    def stop(self) -> None:
        """End `fit`, on all ranks, once the other listeners have heard of this event."""
        self.stopped = True

    def when_gathered(self, action: Callable[[Run], None]) -> None:
        """Call `action` after this event, on rank 0 only, with the state of all ranks there."""
        if self.rank == 0:
            self._actions.append(action)

    def notifier(self, hook: str) -> Callable[[], None] | None:
        """What tells the listeners of an event; None if no rank has a listener for it."""
        ignoring = getattr(Listener, hook)
        calls = [getattr(listener, hook, None) for listener in self._listeners]
        heeding = [call for call in calls if call and getattr(call, "__func__", 0) is not ignoring]

        def notify() -> None:
            for call in heeding:
                call(self)
            self.stopped, gathers = self._cluster.any(self.stopped, bool(self._actions))
            if gathers:
                gather_state(self.sd.training_state, self._cluster)
            while self._actions:
                self._actions.pop(0)(self)

        return notify if self._cluster.any(bool(heeding))[0] else None
