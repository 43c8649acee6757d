import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from samediff.errors import ArgumentError, OutOfRangeError, ShapeError
from tests.ops.slopes import INF, NAN, derivatives
from tests.ops.table import normal

WEIGHTED = [
    "absolute_difference",
    "cosine_distance",
    "hinge_loss",
    "huber_loss",
    "log_loss",
    "log_poisson",
    "mean_pairwise_squared_error",
    "mean_squared_error",
    "sigmoid_cross_entropy",
    "softmax_cross_entropy",
]


@pytest.mark.parametrize("name", WEIGHTED)
def test_a_weight_of_zero_drops_an_example_whatever_it_holds(sd, name):
    loss, labels = getattr(sd.loss, name), np.array([[0.0, 1.0], [NAN, 1.0]])
    predictions = np.array([[0.3, 0.6], [INF, NAN]])
    value, slope = derivatives(sd, lambda x: loss(labels, x, [[1], [0]]), predictions)
    alone, its_slope = derivatives(sd, lambda x: loss(labels[:1], x), predictions[:1])
    assert_allclose(value, alone, equal_nan=False)
    assert_allclose(slope, [its_slope[0], [0, 0]], equal_nan=False)


@pytest.mark.parametrize("reduction", ["mean_by_weight", "mean_by_nonzero_weight_count"])
@pytest.mark.parametrize(("count", "weights"), [(2, 0), (0, None), (0, 1)])
def test_a_mean_over_nothing_is_zero(sd, reduction, count, weights):
    def loss(x):
        return sd.loss.mean_squared_error(np.zeros(count), x, weights, reduction=reduction)

    value, slope = derivatives(sd, loss, np.ones(count))
    assert value == 0 and not slope.any()


@pytest.mark.parametrize(
    ("name", "labels", "predictions", "values", "slopes"),
    [
        (
            "sigmoid_cross_entropy",
            [1, 0, 1, 0],
            [INF, -INF, -INF, 800],
            [0, 0, INF, 800],
            [0, 0, -1, 1],
        ),
        ("sigmoid_cross_entropy", [1], [50], [np.exp(-50)], [-np.exp(-50)]),
        (
            "softmax_cross_entropy",
            [[1, 0], [1, 0]],
            [[0, -INF], [INF, 0]],
            [0, 0],
            [[0, 0], [0, 0]],
        ),
        ("log_loss", [0, 1, 0], [0, 1, 1e-30], [0, 0, 1e-30], [1, -1, 1]),
        ("log_poisson", [0, 2], [-INF, INF], [0, INF], [0, INF]),
        ("huber_loss", [0, 0, 0], [-INF, 1e300, 0], [INF, 1e300, 0], [-1, 1, 0]),
        ("hinge_loss", [1, 1, 0], [1, INF, INF], [0, 0, INF], [0, 0, 1]),
        ("absolute_difference", [2], [2], [0], [0]),
        ("mean_pairwise_squared_error", [[1]], [[5]], [0], [[0]]),
        ("mean_pairwise_squared_error", [[0, 0]], [[1e9, 1e9 + 1]], [2], [[-4, 4]]),
    ],
)
def test_hard_points(sd, name, labels, predictions, values, slopes):
    def loss(x):
        return getattr(sd.loss, name)(labels, x, reduction="none")

    for got, want in zip(derivatives(sd, loss, np.array(predictions, float)), (values, slopes)):
        assert_allclose(got, want, rtol=1e-12)


def test_sparse_cross_entropy_with_masked_and_infinite_logits(sd):
    logits = [[0, -INF, 0], [INF, 0, 0], [0, -INF, 0]]
    value, slope = derivatives(
        sd, lambda x: sd.loss.sparse_softmax_cross_entropy(x, [0, 0, 1]), logits
    )
    assert_allclose(value, [np.log(2), 0, INF])
    assert_allclose(slope, [[-0.5, 0, 0.5], [0, 0, 0], [0.5, -1, 0.5]])


def test_ctc_with_impossible_labels_and_padded_frames(sd):
    logits = np.zeros((3, 3, 2))
    logits[:, 2] = NAN
    value, slope = derivatives(
        sd, lambda x: sd.loss.ctc_loss([[1, 1]] * 3, x, [2, 1, 0], [2, 2, 0]), logits
    )
    assert_allclose(value, [INF, -np.log(0.75), 0])
    assert_allclose(slope[1], [[1 / 6, -1 / 6], [1 / 6, -1 / 6], [0, 0]])
    assert_array_equal(slope[[0, 2]], 0)


def test_ctc_does_not_underflow_on_long_sequences(sd):
    loss = sd.loss.ctc_loss([[1]], np.zeros((1, 500, 30), "float32"))
    assert_allclose(loss.eval(), [500 * np.log(30) - np.log(500 * 501 / 2)], rtol=1e-5)


@pytest.mark.parametrize(
    ("labels", "lengths", "error"),
    [([[0]], [1], ArgumentError), ([[3]], [1], OutOfRangeError), ([[1]], [2], ArgumentError)],
)
def test_ctc_checks_its_labels(sd, labels, lengths, error):
    with pytest.raises(error):
        sd.loss.ctc_loss(labels, normal(1, 2, 3), lengths).eval()


def test_labels_never_broadcast(sd):
    with pytest.raises(ShapeError, match="differ in shape"):
        sd.loss.mean_squared_error(np.ones(3), np.ones((3, 1)))


def test_an_unconsumed_loss_is_the_loss(sd):
    w = sd.var("w", [1.0, 3.0])
    sd.nn.softmax(w)
    sd.loss.l2_loss(w)
    assert sd.calculate_gradients({}, "w")["w"].tolist() == [1, 3]
