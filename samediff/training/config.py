"""TrainingConfig: how a graph is trained."""

from collections.abc import Mapping, Sequence
from dataclasses import field, fields, replace
from typing import Any

from samediff.errors import ArgumentError, suggest
from samediff.graph.variable import Reference, as_tuple
from samediff.training.metrics import Metric
from samediff.training.regularization import Clipping, Regularization, WeightDecay
from samediff.training.settings import Setting, name_of, names_of, require_kind
from samediff.training.strategies import Strategy
from samediff.training.updaters import Adam, AdamW, Updater


class TrainingConfig(Setting):
    """All that `fit` keeps from one call to the next. Each field is also a keyword of `fit`.

    `batch_size`, `shuffle` and `drop_last` apply to a dict of arrays, which is one batch by
    default. The order of examples follows from `seed`, by default the graph's, and the epoch.
    `trainable` limits training to some variables or name scopes. `updates` maps others to their
    next values; the statistics of `running_batch_norm` need not be listed.
    """

    updater: Updater = field(default_factory=Adam)
    regularization: Regularization | Sequence[Regularization] = ()
    clipping: Clipping | None = None
    batch_size: int | None = None
    shuffle: bool = True
    drop_last: bool = False
    seed: int | None = None
    minimize: bool = True
    loss_variables: Reference | Sequence[Reference] | None = None
    trainable: Reference | Sequence[Reference] | None = None
    updates: Mapping[Any, Reference] | Sequence[tuple[Reference, Reference]] = ()
    metrics: Metric | Sequence[Metric] = ()
    distributed: Strategy | None = None

    def __post_init__(self) -> None:
        self._store(
            regularization=as_tuple(self.regularization or ()),
            metrics=as_tuple(self.metrics or ()),
            loss_variables=names_of(self.loss_variables),
            trainable=names_of(self.trainable),
            updates=tuple((name_of(x), name_of(y)) for x, y in dict(self.updates).items()),
        )
        require_kind(self.updater, Updater, "the updater", "Adam(1e-3)")
        require_kind(self.clipping, Clipping | None, "clipping", "ClipByGlobalNorm(1.0)")
        require_kind(self.distributed, Strategy | None, "distributed", "AllReduce()")
        for regularization in as_tuple(self.regularization):
            require_kind(regularization, Regularization, "a regularization", "L2(1e-4)")
        for metric in as_tuple(self.metrics):
            require_kind(metric, Metric, "a metric", "Classification('logits', 'labels')")
        if self.batch_size is not None:
            self._require_counts("batch_size")
        if self.seed is not None:
            self._require_counts("seed", least=0)

    @property
    def regularizers(self) -> tuple[Regularization, ...]:
        """Those in `regularization`, and the updater's own."""
        own = [WeightDecay(self.updater.weight_decay)] if isinstance(self.updater, AdamW) else []
        return (*as_tuple(self.regularization), *own)

    def changed(self, settings: Mapping[str, Any]) -> TrainingConfig:
        known = [f.name for f in fields(self)]
        for name in settings:
            if name not in known:
                hint = suggest(name, known) or f"The settings are: {', '.join(known)}."
                if name in ("optimizer", "learning_rate", "lr"):
                    hint = "Write updater=Adam(learning_rate), with Adam from samediff.training."
                raise ArgumentError(f"there is no training setting {name!r}", hint)
        return replace(self, **settings) if settings else self
