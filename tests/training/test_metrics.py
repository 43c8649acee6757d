"""`evaluate`, in uneven batches, against scikit-learn on all the data at once."""

import numpy as np
import pytest
from sklearn import metrics as reference

from samediff import SameDiff, SameDiffError
from samediff import training as t
from tests.training.models import blobs, classifier

RNG = np.random.default_rng(0)
LABELS = RNG.integers(4, size=60)
ONE_HOT = np.eye(4)[LABELS]
SCORES = (ONE_HOT + RNG.normal(size=(60, 4))).round(3)


def scores(kind, predictions, labels, **options):
    sd, data = SameDiff("numpy"), {"p": np.asarray(predictions), "y": np.asarray(labels)}
    for name, array in data.items():
        sd.placeholder(name, array.dtype, (None, *array.shape[1:]))
    return sd.evaluate(data, kind("p", "y", **options), batch_size=25)


def retrieval(labels, predicted, average):
    found = reference.precision_recall_fscore_support(labels, predicted, average=average)
    return dict(zip(["precision", "recall", "f1"], found))


def assert_has(found, expected):
    for name, value in expected.items():
        assert found[name] == pytest.approx(value), name


@pytest.mark.parametrize("labels", [LABELS, LABELS[:, None], ONE_HOT])
def test_classification(labels):
    predicted = SCORES.argmax(1)
    expected = {
        "accuracy": np.mean(predicted == LABELS),
        "mcc": reference.matthews_corrcoef(LABELS, predicted),
        "top_2_accuracy": reference.top_k_accuracy_score(LABELS, SCORES, k=2),
        "confusion_matrix": reference.confusion_matrix(LABELS, predicted),
        **retrieval(LABELS, predicted, "macro"),
    }
    assert_has(scores(t.Classification, SCORES, labels, top_n=2), expected)


def test_classification_of_sequences_counts_every_position():
    found = scores(t.Classification, SCORES.reshape(30, 2, 4), LABELS.reshape(30, 2))
    assert found["accuracy"] == np.mean(SCORES.argmax(1) == LABELS)


@pytest.mark.parametrize("predictions", [SCORES[:, 0], SCORES[:, :1]])
def test_a_single_output_is_scored_for_class_one(predictions):
    expected = retrieval(ONE_HOT[:, 0], SCORES[:, 0] > 0.25, "binary")
    expected["g_measure"] = np.sqrt(expected["precision"] * expected["recall"])
    assert_has(scores(t.Classification, predictions, ONE_HOT[:, 0], threshold=0.25), expected)


def test_multi_label():
    expected = retrieval(ONE_HOT, SCORES > 0.5, "macro")
    expected["accuracy"] = np.mean((SCORES > 0.5) == ONE_HOT)
    assert_has(scores(t.MultiLabel, SCORES, ONE_HOT), expected)


@pytest.mark.parametrize("labels", [LABELS, ONE_HOT])
def test_roc_with_ties(labels):
    tied = SCORES.round()
    expected = {
        "auroc": reference.roc_auc_score(ONE_HOT, tied),
        "auprc": reference.average_precision_score(ONE_HOT, tied),
    }
    assert_has(scores(t.Roc, tied, labels), expected)


def test_regression_far_from_zero():
    predictions, labels = SCORES + 1e8, ONE_HOT + 1e8
    expected = {
        "mse": reference.mean_squared_error(ONE_HOT, SCORES),
        "mae": reference.mean_absolute_error(ONE_HOT, SCORES),
        "rmse": reference.root_mean_squared_error(ONE_HOT, SCORES),
        "r2": reference.r2_score(ONE_HOT, SCORES),
        "pearson": np.mean([np.corrcoef(p, y)[0, 1] for p, y in zip(SCORES.T, ONE_HOT.T)]),
    }
    assert_has(scores(t.Regression, predictions, labels), expected)


@pytest.mark.parametrize(
    ("kind", "labels", "reason"),
    [
        (t.Classification, LABELS + 1, "label 4 in 'y' is out of range"),
        (t.Classification, LABELS + 0.5, r"label \d.5 in 'y' is out of range"),
        (t.Classification, ONE_HOT[:, :3], "cannot compare"),
        (t.Regression, LABELS, "cannot compare"),
        (t.MultiLabel, 2 * ONE_HOT, "label 2.0 in 'y' is out of range"),
    ],
)
def test_labels_that_do_not_fit(kind, labels, reason):
    with pytest.raises(SameDiffError, match=reason):
        scores(kind, SCORES, labels)


def test_evaluate_runs_without_dropout_and_gives_the_loss_if_it_can(backend):
    sd, data = classifier(backend, dropout=0.5), blobs()
    assert sd.evaluate(data, batch_size=16) == {"loss": pytest.approx(sd["loss"].eval(data))}
    mean = pytest.approx(sd["logits"].eval(data).mean())
    assert sd.evaluate({"x": data["x"]}, t.Mean("logits")) == {"logits": mean}


def test_metrics_of_one_kind_need_names():
    sd, metric = classifier(), t.Classification("logits", "y")
    with pytest.raises(SameDiffError, match="two metrics report 'accuracy'"):
        sd.evaluate(blobs(), metric, metric)
    found = sd.evaluate(blobs(), metric, t.Classification(sd["logits"], "y", name="again"))
    assert found["again/accuracy"] == found["accuracy"]
