"""Training and evaluating."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

from samediff.errors import NonFiniteError, SameDiffError
from samediff.front.core import Core
from samediff.graph.trees import leaves
from samediff.runtime.feeds import fed_placeholders

if TYPE_CHECKING:
    from samediff.same_diff import SameDiff
    from samediff.training import History, Listener, Metric, TrainingConfig
    from samediff.training.data import Data


class Fitting(Core):
    def fit(
        self,
        data: Data,
        epochs: int = 1,
        *,
        config: TrainingConfig | None = None,
        validation: Data | None = None,
        validation_frequency: int = 1,
        listeners: Listener | Sequence[Listener] = (),
        progress: bool | None = None,
        **settings: Any,
    ) -> History:
        """Train for `epochs` more epochs on a dict of arrays, or on an iterable of such batches.

        `settings` change fields of `config`, such as `updater=` and `batch_size=`; by default that
        is the one used last. A progress bar shows by default on a terminal.

        >>> from samediff.training import Sgd
        >>> sd = SameDiff()
        >>> loss = (sd.var("w", 0.0) - sd.placeholder("x", "float64", (None,))) ** 2
        >>> sd.fit({"x": [4.0]}, epochs=3, updater=Sgd(0.25)).loss
        [16.0, 4.0, 1.0]
        """
        from samediff.training import loop

        try:
            return loop.fit(
                cast("SameDiff", self),
                data,
                epochs,
                config,
                settings,
                validation,
                validation_frequency,
                listeners,
                progress,
            )
        except NonFiniteError as error:
            with suppress(SameDiffError, MemoryError):  # The first error matters more.
                self._add_cause(error)
            raise

    def evaluate(
        self, data: Data, *metrics: Metric | Sequence[Metric], batch_size: int | None = None
    ) -> dict[str, Any]:
        """The loss and the scores of `metrics` by name. Defaults are those of the last `fit`."""
        from samediff.training import evaluation

        state = self.training_state
        return evaluation.evaluate(state, self.backend, data, leaves(metrics), batch_size)

    def _add_cause(self, error: NonFiniteError) -> None:
        from samediff.diagnostics.non_finite import explain_nan
        from samediff.training.objective import Objective

        config = self.training_state.config
        if error.feeds is not None and config is not None:
            goal, fed = Objective(self.graph, config), fed_placeholders(self.graph, error.feeds)
            # A model that needs its checkpoints might not fit in memory without them.
            report = explain_nan(goal.losses, goal.weights, fed, training=True, checkpoints=True)
            if not report.is_finite:
                error.report = report
                error.context += str(report).splitlines()
