"""History: the scores of each epoch of one call of `fit`."""

from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

from samediff.errors import UnknownNameError, suggest
from samediff.extras import import_extra

_COSTS = ("seconds", "bytes_sent")


class History(Mapping[str, list[float]]):
    """By name, each score's values over the epochs: "loss", "val_accuracy", "seconds" and so on.

    A loss is the mean over an epoch's batches, weighted by their sizes, without regularisation.
    """

    def __init__(self) -> None:
        self._curves: dict[str, dict[int, float]] = {}

    def add(self, epoch: int, scores: Mapping[str, Any]) -> None:
        for name, value in scores.items():
            if isinstance(value, float | Real):
                self._curves.setdefault(name, {})[epoch] = float(value)

    @property
    def loss(self) -> list[float]:
        return self.get("loss", [])

    def epochs(self, name: str = "loss") -> list[int]:
        """The epochs, counted from 1 over all of the model's training, that have this score."""
        return list(self._curves.get(name, ()))

    def __getitem__(self, name: str) -> list[float]:
        if name not in self._curves:
            hint = suggest(str(name), self) or f"It has: {', '.join(self) or 'nothing'}."
            raise UnknownNameError(f"the history has no score named {name!r}", hint)
        return list(self._curves[name].values())

    def __iter__(self) -> Iterator[str]:
        return iter(self._curves)

    def __len__(self) -> int:
        return len(self._curves)

    def __repr__(self) -> str:
        last = "".join(f", {name}={values[-1]:.4g}" for name, values in self.items())
        return f"History(epochs={len(self.loss)}{last})"

    def plot(self, *names: str) -> Any:
        """A matplotlib figure with a panel for each score, in training and in validation."""
        pyplot = import_extra("matplotlib.pyplot", "plot")
        names = names or tuple(name for name in self if name not in _COSTS)
        panels = list(dict.fromkeys(name.removeprefix("val_") for name in names)) or ["loss"]
        curves = {name: (self.epochs(name), self[name]) for name in names}
        columns = min(len(panels), 3)
        rows = -(-len(panels) // columns)
        figure = pyplot.figure(figsize=(4 * columns, 3 * rows), layout="constrained")
        for i, panel in enumerate(panels, 1):
            axes = figure.add_subplot(rows, columns, i, xlabel="epoch", ylabel=panel)
            axes.locator_params(axis="x", integer=True)
            for name, label in [(panel, "training"), (f"val_{panel}", "validation")]:
                if name in curves:
                    axes.plot(*curves[name], ".-", label=label)
                    axes.legend()
        return figure
