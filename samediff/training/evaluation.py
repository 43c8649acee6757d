"""The loss and the metrics of a model over some data."""

from collections.abc import Sequence
from contextlib import suppress

from samediff.errors import GradientError
from samediff.graph.traversal import ancestors
from samediff.graph.variable import SDVariable
from samediff.training.config import TrainingConfig
from samediff.training.data import Batching, Data, Source, no_examples, open_data
from samediff.training.metrics import Metric, Scores, Tally
from samediff.training.objective import configured_losses, total
from samediff.training.state import TrainingState
from samediff.training.step import Functions


def evaluate(
    state: TrainingState,
    backend: str,
    data: Data,
    metrics: Sequence[Metric],
    batch_size: int | None,
) -> Scores:
    given = {"metrics": metrics or None, "batch_size": batch_size}
    config = (state.config or TrainingConfig()).changed(
        {name: value for name, value in given.items() if value is not None}
    )
    source = open_data(state.graph, data, Batching(config.batch_size))
    return scores_on(source, state, config, backend)


def scores_on(source: Source, state: TrainingState, config: TrainingConfig, backend: str) -> Scores:
    """The metrics, and the mean loss of the batches if there is one that they suffice for."""
    tally = Tally(config.metrics)
    losses: list[SDVariable] = []
    with suppress(*[GradientError] if tally.variables else []):
        losses = configured_losses(state.graph, config)
    needed = {x.name for x in ancestors(losses)[1] if x.value is None}
    weighted_loss, examples = 0.0, 0
    # Training must go on in the same way whether or not the model was evaluated in between.
    random_state = state.graph.random_state.get_arr()
    try:
        for names, arrays, size in source.batches():
            if not examples:
                if tally.variables and not needed.issubset(names):
                    losses = []
                functions = _functions(state, backend, losses, tally.variables)
            values = functions[names](*arrays)
            tally.add(dict(zip(tally.variables, values)))
            weighted_loss += float(values[-1]) * size if losses else 0.0
            examples += size
    finally:
        state.graph.random_state.set_array(random_state)
    if not examples:
        raise no_examples(source)
    return ({"loss": weighted_loss / examples} if losses else {}) | tally.scores()


def _functions(
    state: TrainingState, backend: str, losses: Sequence[SDVariable], watched: Sequence[str]
) -> Functions:
    graph = state.graph

    def build() -> Functions:
        with graph.aside():
            loss = [total(losses)] if losses else []
        return Functions(graph, backend, [*map(graph.find, watched), *loss])

    return state.remembered("evaluation", (watched, *map(id, losses)), build)
