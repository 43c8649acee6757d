"""All that a graph holds for training, and its form in a file."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from samediff.errors import GraphError, SameDiffError
from samediff.graph.dtypes import Array, DataType, as_dtype
from samediff.graph.graph import Graph
from samediff.graph.types import TensorType
from samediff.graph.variable import Reference, SDVariable, VariableType
from samediff.training.config import TrainingConfig
from samediff.training.objective import Objective
from samediff.training.schedules import current
from samediff.training.settings import as_count, from_json, map_names, require_kind, to_json

Arrays = dict[str, Array]
Notes = dict[Reference, Array]

_COUNTERS = ("iteration", "epoch", "updater_steps")


@dataclass(slots=True)
class EpochProgress:
    """How far an epoch has come, on data that `layout` describes."""

    layout: str
    batches: int = 0
    examples: int = 0
    # The sum of each batch's loss times its number of examples.
    weighted_loss: float = 0.0


def unlisted_variable(graph: Graph, array: Array) -> SDVariable:
    """A variable stored in `array` itself, which the user's graph does not list."""
    return SDVariable(
        graph, TensorType(as_dtype(array.dtype), array.shape), VariableType.VARIABLE, value=array
    )


class TrainingState:
    """The configuration, the counters and the updater's state, from which `fit` goes on.

    `iteration` and `epoch` count those that are complete.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._config: TrainingConfig | None = None
        # The variables that it names, by those names.
        self._named: dict[str, SDVariable] = {}
        self.reset()

    @property
    def config(self) -> TrainingConfig | None:
        """The configuration that was used last, with the names that its variables have now."""
        now = {name: x.name for name, x in self._named.items() if x.name != name}
        if now:
            self.configure(map_names(lambda name: now.get(name, name), self._config))
        return self._config

    def reset(self) -> None:
        """Keep the configuration and the weights, but start counters and updater afresh."""
        self.iteration = self.epoch = 0
        # Set while an epoch is unfinished.
        self.progress: EpochProgress | None = None
        # What each listener keeps until its `fit` is complete, by a name or a variable.
        self.notes: dict[str, Notes] = {}
        self._reset_updater()

    def _reset_updater(self) -> None:
        self.updater_steps = 0
        self.slots: dict[tuple[str, SDVariable], Array] = {}
        # For gradient sharing: this rank's encoder, and on rank 0 the `own_arrays` of the others.
        self.encoder: Array | None = None
        self.peers: list[Arrays] = []
        # A compiled step holds on to the memory of `slots`.
        self._remembered: dict[str, tuple[Any, Any]] = {}

    def configure(self, config: TrainingConfig) -> None:
        """Use `config` from now on. The updater's state stays if its class does."""
        require_kind(config, TrainingConfig, "the configuration", "TrainingConfig(Adam())")
        if self._config is not None and type(config.updater) is not type(self._config.updater):
            self._reset_updater()
        self._config, self._named = config, {}
        map_names(self._follow, config)

    def _follow(self, name: str) -> str:
        if name in self.graph.variables:
            self._named[name] = self.graph.variables[name]
        return name

    def count_step(self, progress: EpochProgress, loss: float, examples: int) -> None:
        self.iteration += 1
        self.updater_steps += 1
        self.progress = progress
        progress.batches += 1
        progress.examples += examples
        progress.weighted_loss += loss * examples

    def remembered[T](self, job: str, key: Any, build: Callable[[], T]) -> T:
        """What was last built for `job`, unless `key` or the graph has changed since."""
        key = key, self.graph.version
        if job not in self._remembered or self._remembered[job][0] != key:
            self._remembered[job] = key, build()
        built: T = self._remembered[job][1]
        return built

    def slot(self, name: str, weight: SDVariable, dtype: DataType, initial: float) -> Array:
        """The array that is kept under `name` for a weight."""
        kept = self.slots.get((name, weight))
        if kept is None:
            kept = np.full(tuple(map(int, weight.sizes)), initial, dtype)
        kept = self.slots[name, weight] = kept.astype(dtype, copy=False)
        return kept

    def regularization_score(self) -> float:
        """The sum of the regularisers' penalties, which the reported loss leaves out."""
        if not (self.config and self.config.regularizers):
            return 0.0
        objective = Objective(self.graph, self.config)
        return sum(
            current(r.coefficient, self) * r.penalty(w.get_arr())
            for r, covered in zip(self.config.regularizers, objective.regularized)
            for w in objective.weights
            if w in covered
        )

    # Files.

    @staticmethod
    def slot_key(name: str, weight: SDVariable) -> str:
        return f"slots/{name}/{weight.name}"

    def counters(self) -> dict[str, Any]:
        progress = self.progress and asdict(self.progress)
        return {**{name: getattr(self, name) for name in _COUNTERS}, "progress": progress}

    def own_arrays(self) -> Arrays:
        """Read-only views of the arrays that this process keeps."""
        present = set(self.graph.variables.values())
        arrays = {
            self.slot_key(*key): kept for key, kept in self.slots.items() if key[1] in present
        }
        for owner, notes in self.notes.items():
            for key, array in notes.items():
                role, name = ("name", key) if isinstance(key, str) else ("variable", key.name)
                arrays[f"notes/{json.dumps([owner, role, name])}"] = np.asarray(array)
        if self.encoder is not None:
            arrays["encoder"] = self.encoder
        return {key: np.broadcast_to(array, array.shape) for key, array in arrays.items()}

    def to_record(self) -> tuple[dict[str, Any], Arrays]:
        """The state as a dict for JSON and arrays by name. The arrays are views, not copies."""
        record = {"config": to_json(self.config), **self.counters(), "peers": len(self.peers)}
        arrays = self.own_arrays()
        for rank, theirs in enumerate(self.peers, 1):
            arrays.update({f"rank{rank}/{key}": array for key, array in theirs.items()})
        return record, arrays

    def restore(self, record: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
        """Take on what `to_record` gave. Writable arrays are kept, not copied."""
        fresh = TrainingState(self.graph)
        try:
            fresh._read(record, arrays)
        except SameDiffError:
            raise
        except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
            raise GraphError(f"the training state is damaged: {error!r}") from None
        vars(self).update(vars(fresh))

    def _read(self, record: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
        if record["config"] is not None:
            self.configure(from_json(record["config"]))
        for name in _COUNTERS:
            setattr(self, name, as_count(record[name], name, least=0))
        self.progress = record["progress"] and EpochProgress(**record["progress"])
        self.peers = [{} for _ in range(min(record["peers"], len(arrays)))]
        for key, array in arrays.items():
            kind, _, rest = key.partition("/")
            if kind.startswith("rank"):
                self.peers[int(kind.removeprefix("rank")) - 1][rest] = array
            elif kind == "notes":
                owner, role, name = json.loads(rest)
                subject = self.graph.find(name) if role == "variable" else name
                self.notes.setdefault(owner, {})[subject] = np.array(array)
            elif kind == "encoder":
                self.encoder = np.array(array, np.float64).reshape(2)
            else:
                name, _, weight_name = rest.partition("/")
                weight = self.graph.find(weight_name)
                if array.shape != weight.sizes:
                    raise ValueError(f"{key} has the shape {array.shape}, not {weight.shape}")
                self.slots[name, weight] = np.require(array, as_dtype(array.dtype), ["C", "A", "W"])
