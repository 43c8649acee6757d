"""Measures of a model's predictions, gathered batch by batch."""

import math
from collections.abc import Sequence
from dataclasses import field
from typing import Any

import numpy as np

from samediff.errors import ArgumentError, OutOfRangeError, ShapeError
from samediff.graph.dtypes import Array
from samediff.graph.types import format_shape
from samediff.graph.variable import Reference, as_tuple
from samediff.training.settings import Setting, name_of

Scores = dict[str, Any]

_MOST_CLASSES_IN_A_MATRIX = 1024


class Metric(Setting):
    """Subclass it with `summarize` and `report`. With a `name`, its scores start with `name/`."""

    predictions: Reference
    name: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        self._store(predictions=name_of(self.predictions))

    @property
    def variables(self) -> tuple[Reference, ...]:
        """Those whose values `summarize` takes."""
        return (self.predictions,)

    def summarize(self, *values: Array) -> Array:
        """Rows that hold what is needed of one batch."""
        raise NotImplementedError(f"{type(self).__name__} must define summarize")

    def report(self, rows: Array) -> Scores:
        """The scores, from the rows of all batches."""
        raise NotImplementedError(f"{type(self).__name__} must define report")


class Mean(Metric):
    """The mean of any variable's elements, under that variable's name: one of several losses, say.

    Each batch's scalar counts once.
    """

    def summarize(self, *values: Array) -> Array:
        return np.array([[values[0].sum(dtype=np.float64), values[0].size]])

    def report(self, rows: Array) -> Scores:
        total, count = rows.sum(0)
        return {name_of(self.predictions): float(total / count)}


class Comparison(Metric):
    """A metric of predictions against labels."""

    labels: Reference

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store(labels=name_of(self.labels))

    @property
    def variables(self) -> tuple[Reference, ...]:
        return self.predictions, self.labels

    def _misfit(self, predictions: Array, labels: Array) -> ShapeError:
        return ShapeError(
            f"{type(self).__name__} cannot compare the predictions {self.predictions!r}, of shape"
            f" {format_shape(predictions.shape)}, with the labels {self.labels!r}, of shape"
            f" {format_shape(labels.shape)}"
        )

    def _columns(self, predictions: Array, labels: Array) -> tuple[Array, Array]:
        """Both as float64 (examples, outputs). Their shapes may differ by a last axis of 1."""
        short, long = sorted([predictions.shape, labels.shape], key=len)
        if long not in (short, (*short, 1)):
            raise self._misfit(predictions, labels)
        shape = -1, long[-1] if len(long) > 1 else 1
        return predictions.reshape(shape).astype(float), labels.reshape(shape).astype(float)

    def _classes(self, labels: Array, count: int) -> Array:
        """`labels` as a vector of integers, each of which is one of `count` classes."""
        valid = (labels >= 0) & (labels < count)
        if labels.dtype.kind not in "biu":
            valid &= labels == np.trunc(labels)
        if not valid.all():
            raise OutOfRangeError(
                f"the label {labels[~valid].flat[0]} in {self.labels!r} is out of range:"
                f" {self.predictions!r} has the classes 0 to {count - 1}"
            )
        return labels.astype(np.int64).ravel()

    def _scored_classes(self, predictions: Array, labels: Array) -> tuple[Array, Array]:
        """Scores (examples, classes) and each example's class, from indices or one-hot rows."""
        if labels.shape == predictions.shape:
            labels = labels.argmax(-1)
        elif labels.shape not in (predictions.shape[:-1], (*predictions.shape[:-1], 1)):
            raise self._misfit(predictions, labels)
        count = predictions.shape[-1]
        return predictions.reshape(-1, count), self._classes(labels, count)


def _has_one_output(predictions: Array) -> bool:
    return predictions.ndim < 2 or predictions.shape[-1] == 1


class Classification(Comparison):
    """Accuracy, precision, recall, f1, g_measure, mcc and confusion_matrix (rows are labels).

    Predictions are logits or probabilities (..., classes); labels are indices or one-hot. A single
    output is class 1 where it exceeds `threshold`. Precision, recall, F1 and G-measure are those of
    class 1 when there are two classes, and else the mean over the classes that occur.
    """

    top_n: int = 1
    threshold: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_counts("top_n")
        self._require(-math.inf, math.inf, "threshold", above=True)

    def summarize(self, *values: Array) -> Array:
        if _has_one_output(values[0]):
            predictions, labels = self._columns(*values)
            values = np.hstack([np.full_like(predictions, self.threshold), predictions]), labels
        scores, actual = self._scored_classes(*values)
        rows = np.empty((len(actual), 4), np.int32)
        rows[:, 0], rows[:, 1], rows[:, 2] = actual, scores.argmax(1), scores.shape[1]
        if self.top_n > 1:
            best = np.argsort(-scores.astype(float), axis=1, kind="stable")[:, : self.top_n]
            rows[:, 3] = (best == actual[:, None]).any(1)
        return rows

    def report(self, rows: Array) -> Scores:
        actual, predicted, counts, near = rows.T
        n, classes = len(rows), int(counts.max())
        hits, labelled, chosen = (
            np.bincount(x, minlength=classes).astype(float)
            for x in (actual[actual == predicted], actual, predicted)
        )
        counted = [1] if classes == 2 else labelled + chosen > 0
        spread = math.sqrt((n * n - chosen @ chosen) * (n * n - labelled @ labelled))
        scores: Scores = {
            "accuracy": float(hits.sum() / n),
            **_retrieval_scores(hits[counted], labelled[counted], chosen[counted]),
            "mcc": float(_ratio(hits.sum() * n - labelled @ chosen, spread)),
        }
        if self.top_n > 1:
            scores[f"top_{self.top_n}_accuracy"] = float(near.mean())
        if classes <= _MOST_CLASSES_IN_A_MATRIX:
            cells = np.bincount(actual * classes + predicted, minlength=classes**2)
            scores["confusion_matrix"] = cells.reshape(classes, classes)
        return scores


class MultiLabel(Comparison):
    """Accuracy, precision, recall, f1 and g_measure, averaged over independent yes-or-no outputs.

    Labels are 0 or 1, and an output is yes where it exceeds `threshold`.
    """

    threshold: float = 0.5

    def summarize(self, *values: Array) -> Array:
        predictions, labels = self._columns(*values)
        actual = self._classes(labels, 2).reshape(labels.shape) == 1
        chosen = predictions > self.threshold
        counted = actual & chosen, actual, chosen, np.ones_like(actual)
        return np.array([[flags.sum(0) for flags in counted]])

    def report(self, rows: Array) -> Scores:
        hits, labelled, chosen, n = rows.sum(0)
        accuracy = float(np.mean(1 - (labelled + chosen - 2 * hits) / n))
        return {"accuracy": accuracy, **_retrieval_scores(hits, labelled, chosen)}


def _retrieval_scores(hits: Array, labelled: Array, chosen: Array) -> Scores:
    precision, recall = _ratio(hits, chosen), _ratio(hits, labelled)
    by_class = {
        "precision": precision,
        "recall": recall,
        "f1": _ratio(2 * hits, labelled + chosen),
        "g_measure": np.sqrt(precision * recall),
    }
    return {name: float(values.mean()) for name, values in by_class.items()}


class Roc(Comparison):
    """The exact areas auroc and auprc (average precision), averaged over outputs.

    Labels are 0 or 1 for each output, or class indices, when each class stands against the rest.
    Outputs whose labels are all alike are left out.
    """

    def summarize(self, *values: Array) -> Array:
        predictions, labels = values
        if not _has_one_output(predictions) and labels.shape != predictions.shape:
            predictions, classes = self._scored_classes(predictions, labels)
            labels = classes[:, None] == np.arange(predictions.shape[1])
        predictions, labels = self._columns(predictions, labels)
        return np.stack([predictions, self._classes(labels, 2).reshape(labels.shape)], -1)

    def report(self, rows: Array) -> Scores:
        areas = [_areas(*output.T) for output in rows.swapaxes(0, 1) if np.ptp(output[:, 1])]
        auroc, auprc = np.mean(areas or [(math.nan, math.nan)], 0).tolist()
        return {"auroc": auroc, "auprc": auprc}


def _areas(scores: Array, positive: Array) -> tuple[float, float]:
    _, level = np.unique(-scores, return_inverse=True)
    new_hits, new_misses = np.bincount(level, positive), np.bincount(level, 1 - positive)
    hits, misses = new_hits.cumsum(), new_misses.cumsum()
    roc = new_misses @ (hits - new_hits / 2) / (hits[-1] * misses[-1])
    return roc, new_hits @ (hits / (hits + misses)) / hits[-1]


class Regression(Comparison):
    """mse, mae, rmse, rse (relative squared error), r2 and pearson, averaged over outputs."""

    def summarize(self, *values: Array) -> Array:
        x, y = self._columns(*values)
        mean_x, mean_y = x.mean(0), y.mean(0)
        dx, dy, error = x - mean_x, y - mean_y, x - y
        sums = (terms.sum(0) for terms in (dx * dx, dy * dy, dx * dy, error * error, abs(error)))
        return np.array([[np.full_like(mean_x, len(x)), mean_x, mean_y, *sums]])

    def report(self, rows: Array) -> Scores:
        n, mean_x, mean_y, *sums = rows.swapaxes(0, 1)
        # Sums about each batch's own mean, moved to the common one, lose nothing to cancellation.
        dx, dy = (mean - np.average(mean, 0, n) for mean in (mean_x, mean_y))
        between = n * dx * dx, n * dy * dy, n * dx * dy, 0, 0
        xx, yy, xy, squared, absolute = ((a + b).sum(0) / n.sum(0) for a, b in zip(sums, between))
        relative = _ratio(squared, yy, otherwise=math.nan)
        by_output = {
            "mse": squared,
            "mae": absolute,
            "rmse": np.sqrt(squared),
            "rse": relative,
            "r2": 1 - relative,
            "pearson": _ratio(xy, np.sqrt(xx * yy), otherwise=math.nan),
        }
        return {name: float(values.mean()) for name, values in by_output.items()}


def _ratio(a: Any, b: Any, otherwise: float = 0.0) -> Array:
    return np.asarray(np.divide(a, b, out=np.full(np.shape(a), otherwise), where=b != 0))


class Tally:
    """The summaries of some metrics over the batches so far."""

    def __init__(self, metrics: Metric | Sequence[Metric]) -> None:
        self._metrics: tuple[Metric, ...] = as_tuple(metrics)
        self.rows: list[list[Array]] = [[] for _ in self._metrics]
        self.variables = tuple({name_of(x): 0 for m in self._metrics for x in m.variables})

    def add(self, values: dict[Any, Array]) -> None:
        for metric, rows in zip(self._metrics, self.rows):
            arrays = [values[name] for name in metric.variables]
            if arrays[0].size:
                rows.append(metric.summarize(*arrays))

    def scores(self, *tallies: list[list[Array]]) -> Scores:
        """The scores over these batches, or over those of several tallies, given their `rows`."""
        scores: Scores = {}
        for metric, *parts in zip(self._metrics, *(tallies or [self.rows])):
            rows = [row for part in parts for row in part]
            for name, value in (metric.report(np.concatenate(rows)) if rows else {}).items():
                key = f"{metric.name}/{name}" if metric.name else name
                if key in scores:
                    raise ArgumentError(f"two metrics report {key!r}", "Give each a name=.")
                scores[key] = value
        return scores
