"""Listeners: objects that `fit` calls as it goes."""

from __future__ import annotations

import math
import os
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from samediff.errors import ArgumentError, suggest
from samediff.graph.variable import Reference, SDVariable
from samediff.training.settings import as_count

if TYPE_CHECKING:
    from samediff.training.run import Run
    from samediff.training.state import Notes

_CHECKPOINT = re.compile(r"checkpoint-(\d+)\.sd")
_HIGHER_IS_BETTER = re.compile(
    r"(^|[_/])(accuracy|precision|recall|f1|g_measure|mcc|auroc|auprc|r2|pearson)$"
)


class Listener:
    """Override any of the hooks. Each takes the `Run`, whose `stop()` ends training."""

    # Those whose values in each step should be in `run.values`.
    required_variables: Sequence[Reference] = ()

    def fit_start(self, run: Run) -> None: ...

    def epoch_start(self, run: Run) -> None: ...

    def iteration_done(self, run: Run) -> None: ...

    def epoch_end(self, run: Run) -> None:
        """Called after any validation, with the results in `run.scores`."""

    def fit_end(self, run: Run) -> None:
        """Called unless `fit` ends with an error."""


def _scores_text(run: Run, most: int | None = None) -> str:
    shown = [(k, v) for k, v in run.scores.items() if isinstance(v, float) and k != "seconds"]
    shown.sort(key=lambda item: not item[0].endswith(("loss", "accuracy")))
    return ", ".join(f"{name} {value:.4g}" for name, value in shown[:most])


def _print(line: str) -> None:
    """Print above any progress bar."""
    from tqdm import tqdm

    tqdm.write(line)


class ScoreListener(Listener):
    """Prints the loss `every` so many iterations (None: never), and the scores of each epoch."""

    def __init__(self, every: int | None = 10, write: Callable[[str], Any] = _print) -> None:
        self._every, self._write = every and as_count(every, "every"), write

    def iteration_done(self, run: Run) -> None:
        if self._every and run.iteration % self._every == 0 and run.rank == 0:
            self._write(f"iteration {run.iteration}: loss {run.loss:.4g}")

    def epoch_end(self, run: Run) -> None:
        if run.rank == 0:
            self._write(f"epoch {run.epoch}: {_scores_text(run)}")


class ProgressBar(Listener):
    """One bar for the whole of a `fit`, of `total` steps if that is known."""

    def __init__(self, total: int | None) -> None:
        from tqdm import tqdm

        self._bar = tqdm(total=total, unit="step")

    def epoch_start(self, run: Run) -> None:
        self._bar.set_description(f"epoch {run.epoch + 1}", refresh=False)

    def iteration_done(self, run: Run) -> None:
        self._bar.update()

    def epoch_end(self, run: Run) -> None:
        self._bar.set_postfix_str(_scores_text(run, most=4), refresh=False)

    def close(self) -> None:
        self._bar.close()


class EarlyStopping(Listener):
    """Stops once a score has not improved by `min_delta` in `patience` epochs that have it.

    By default the score is "val_loss", or "loss" without validation, and `maximize` follows from
    its name. With `restore_best`, `fit` ends with the weights of `best_epoch`.
    """

    def __init__(
        self,
        monitor: str | None = None,
        *,
        patience: int = 5,
        min_delta: float = 0.0,
        maximize: bool | None = None,
        restore_best: bool = True,
    ) -> None:
        self._monitor, self._patience = monitor, as_count(patience, "patience", least=0)
        self._min_delta, self._maximize, self._restore_best = min_delta, maximize, restore_best
        self._notes: Notes = {}
        self.best: float | None = None
        self.best_epoch: int | None = None

    def fit_start(self, run: Run) -> None:
        self._name = self._monitor or ("val_loss" if run.validates else "loss")
        self._notes = run.notes(f"early stopping on {self._name}")
        self._take_stock(run)

    def epoch_end(self, run: Run) -> None:
        name, notes = self._name, self._notes
        if name not in run.scores:
            if run.validates and name.startswith("val_") and not run.is_validation_epoch:
                return
            hint = suggest(name, run.scores) or f"The scores are: {', '.join(run.scores)}."
            raise ArgumentError(f"early stopping monitors {name!r}, but there is none", hint)
        if self._improves(name, run.scores[name]):
            notes.clear()
            notes.update({"best": np.array(run.scores[name]), "epoch": np.array(run.epoch)})
            if self._restore_best:
                notes.update({w: w.get_arr() for w in run.sd.graph.trainable()})
        else:
            notes["waited"] = np.add(notes.get("waited", 0), 1)
        self._take_stock(run)

    def _take_stock(self, run: Run) -> None:
        notes = self._notes
        self.best = float(notes["best"]) if "best" in notes else None
        self.best_epoch = int(notes["epoch"]) if "best" in notes else None
        if "waited" in notes and notes["waited"] >= self._patience:
            run.stop()

    def _improves(self, name: str, score: float) -> bool:
        if self.best is None:
            return not math.isnan(score)
        maximize = _HIGHER_IS_BETTER.search(name) if self._maximize is None else self._maximize
        return (score - self.best if maximize else self.best - score) > self._min_delta

    def fit_end(self, run: Run) -> None:
        for w, array in self._notes.items():
            if isinstance(w, SDVariable) and self._restore_best:
                w.set_array(array)
        self._notes = {}


class CheckpointListener(Listener):
    """Saves the model to numbered files in `directory`; by default after every epoch.

    With `keep_last`, older files are deleted, except those whose number `keep_every` divides.
    """

    def __init__(
        self,
        directory: str | os.PathLike[str],
        *,
        every_epochs: int | None = None,
        every_iterations: int | None = None,
        every_seconds: float | None = None,
        keep_last: int | None = None,
        keep_every: int | None = None,
    ) -> None:
        if every_epochs is None and every_iterations is None and every_seconds is None:
            every_epochs = 1
        self.directory, self._seconds = Path(directory), every_seconds
        self._epochs = _optional_count(every_epochs, "every_epochs")
        self._iterations = _optional_count(every_iterations, "every_iterations")
        self._keep_last = _optional_count(keep_last, "keep_last")
        self._keep_every = _optional_count(keep_every, "keep_every")

    def checkpoints(self) -> list[Path]:
        """The files in the directory, oldest first."""
        return list(self._by_number().values())

    def latest(self) -> Path | None:
        """The file to resume from, if there is one."""
        return next(reversed(self.checkpoints()), None)

    def fit_start(self, run: Run) -> None:
        self._saved_at = time.monotonic()
        if run.rank == 0:
            # What would make a save fail shows now, not after an hour of training.
            run.sd.training_state.to_record()
            self.directory.mkdir(parents=True, exist_ok=True)

    def iteration_done(self, run: Run) -> None:
        late = self._seconds is not None and time.monotonic() - self._saved_at >= self._seconds
        if late or (self._iterations and run.iteration % self._iterations == 0):
            run.when_gathered(self._save)

    def epoch_end(self, run: Run) -> None:
        if self._epochs and run.epoch % self._epochs == 0:
            run.when_gathered(self._save)

    def _save(self, run: Run) -> None:
        run.sd.save(self.directory / f"checkpoint-{max(self._by_number(), default=0) + 1:06}.sd")
        self._saved_at = time.monotonic()
        if self._keep_last:
            for number, path in list(self._by_number().items())[: -self._keep_last]:
                if not self._keep_every or number % self._keep_every:
                    path.unlink()

    def _by_number(self) -> dict[int, Path]:
        found = ((_CHECKPOINT.fullmatch(path.name), path) for path in self.directory.glob("*"))
        return dict(sorted((int(match[1]), path) for match, path in found if match))


def _optional_count(value: int | None, role: str) -> int | None:
    return None if value is None else as_count(value, role)
