import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from samediff.errors import ArgumentError, ShapeError
from tests.ops.slopes import INF, NAN, derivatives
from tests.ops.table import normal


def logistic(x):
    return 1 / (1 + mpmath.exp(-x))


SMOOTH = {
    "sigmoid": logistic,
    "softplus": lambda x: mpmath.log1p(mpmath.exp(x)),
    "log_sigmoid": lambda x: -mpmath.log1p(mpmath.exp(-x)),
    "softsign": lambda x: x / (1 + abs(x)),
    "elu": lambda x: x if x > 0 else mpmath.expm1(x),
    "swish": lambda x: x * logistic(x),
    "gelu": lambda x: x * logistic(1.702 * x),
    "precise_gelu": lambda x: x * logistic(mpmath.sqrt(8 / mpmath.pi) * (x + 0.044715 * x**3)),
    "exact_gelu": lambda x: x * mpmath.ncdf(x),
}
# The values and the slopes at -inf and inf.
LIMITS = {
    "sigmoid": ([0, 1], [0, 0]),
    "hard_sigmoid": ([0, 1], [0, 0]),
    "hard_tanh": ([-1, 1], [0, 0]),
    "softsign": ([-1, 1], [0, 0]),
    "relu6": ([0, 6], [0, 0]),
    "elu": ([-1, INF], [0, 1]),
    "leaky_relu": ([-INF, INF], [0.01, 1]),
    "log_sigmoid": ([-INF, 0], [1, 0]),
} | dict.fromkeys(
    ["relu", "softplus", "swish", "gelu", "precise_gelu", "exact_gelu"], ([0, INF], [0, 1])
)


@pytest.mark.parametrize("name", SMOOTH)
def test_activations_keep_their_tails(sd, name):
    points = [-300.0, -30.0, -12.0, -1e-9, 1e-9, 12.0, 30.0, 300.0]
    with mpmath.workdps(200):
        want = [[float(mpmath.diff(SMOOTH[name], x, n)) for x in points] for n in (0, 1)]
    assert_allclose(derivatives(sd, getattr(sd.nn, name), points), want, rtol=1e-11)


@pytest.mark.parametrize("name", LIMITS)
def test_activations_at_infinity_and_nan(sd, name):
    values, slopes, curvatures = derivatives(sd, getattr(sd.nn, name), [-INF, INF, NAN], order=2)
    assert_array_equal(values, [*LIMITS[name][0], NAN])
    assert_array_equal([slopes[:2], curvatures[:2]], [LIMITS[name][1], [0, 0]])


@pytest.mark.parametrize("name", ["sigmoid", "softplus", "swish", "gelu", "exact_gelu"])
def test_smooth_activations_have_no_kink_at_zero(sd, name):
    want = [[float(mpmath.diff(SMOOTH[name], 0, n))] for n in range(3)]
    assert_allclose(derivatives(sd, getattr(sd.nn, name), [0.0], order=2), want, atol=1e-12)


def test_a_slope_of_zero_silences_minus_infinity(sd):
    x = sd.constant([[-INF, 1.0]])
    assert sd.nn.leaky_relu(x, 0).eval().tolist() == [[0, 1]]
    assert sd.nn.prelu(x, [0.0, 0.0]).eval().tolist() == [[0, 1]]


def test_softmax_takes_the_limit_at_infinite_logits(sd):
    logits = [[INF, 0, -INF], [INF, INF, 1e308], [0, -INF, 0]]
    chances = np.array([[1, 0, 0], [0.5, 0.5, 0], [0.5, 0, 0.5]])
    assert_allclose(sd.nn.softmax(logits).eval(), chances)
    values, slopes = derivatives(sd, lambda x: sd.nn.log_softmax(x)[:, 0], logits)
    assert_allclose(values, np.log(chances[:, 0]))
    assert_allclose(slopes, [1, 0, 0] - chances)


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_a_discarded_row_of_impossible_logits_has_no_gradient(sd, name):
    logits = [[-INF, -INF], [1.0, 2.0]]
    _, *slopes = derivatives(sd, lambda x: getattr(sd.nn, name)(x)[1, 0], logits, order=2)
    assert np.isfinite(slopes).all() and not np.array(slopes)[:, 0].any()


@pytest.mark.parametrize("additive", [False, True])
def test_attention_ignores_what_its_mask_hides(sd, additive):
    arrays = [normal(3, 2), normal(4, 2), normal(4, 5)]
    allowed = np.array([[1, 1, 0, 0], [0, 0, 0, 0], [0, 1, 1, 0]], bool)
    inputs = [sd.placeholder(name, a.dtype, a.shape) for name, a in zip("qkv", arrays)]
    mask = np.where(allowed, 0, -INF) if additive else allowed
    y = sd.nn.scaled_dot_product_attention(*inputs, mask)
    f = sd.function(inputs, [y, *sd.gradients(np.sin(y), inputs)])
    clean = f(*arrays)
    arrays[0][1], arrays[1][3], arrays[2][3] = NAN, INF, NAN
    for got, want in zip(f(*arrays), clean):
        assert_allclose(got, want, equal_nan=False)
    assert not clean[0][1].any()


def test_causal_attention_does_not_leak_a_later_nan(sd):
    x = sd.constant([[1.0], [NAN]])
    assert_array_equal(
        sd.nn.scaled_dot_product_attention(x, x, x, causal=True).eval(), [[1], [NAN]]
    )


def test_attention_with_heads_after_the_batch_shares_its_mask(sd):
    q, k, mask = (
        normal(2, 3, 4, 2),
        normal(2, 3, 4, 5),
        np.array([[1, 1, 0, 0, 1], [0, 1, 1, 1, 1]]),
    )
    heads = [sd.nn.dot_product_attention(q[:, i], k[:, i], k[:, i], mask) for i in range(3)]
    assert_allclose(sd.nn.dot_product_attention(q, k, k, mask).eval(), np.stack(heads, 1).eval())


def test_attention_in_half_precision_stays_so(sd):
    x = sd.constant(np.full((2, 64), 100, "float16"))
    y = sd.nn.scaled_dot_product_attention(x, x, x, np.zeros((2, 2))).eval()
    assert y.dtype == "float16" and (y == 100).all()


def test_layer_norm_of_a_constant_row_without_epsilon(sd):
    found = derivatives(sd, lambda x: sd.nn.layer_norm(x, epsilon=0) * [1, 2], [[3.0, 3.0]])
    assert_array_equal(found, np.zeros((2, 1, 2)))


def test_running_batch_norm_learns_only_in_training(sd):
    x, batch = sd.placeholder("x", "float64", ("batch", 3, 4)), 5 + 2 * normal(6, 3, 4)
    mean, variance = sd.var("mean", np.zeros(3)), sd.var("variance", np.ones(3))
    y, *statistics = sd.nn.running_batch_norm(x, mean, variance, axis=1, epsilon=0)
    f = sd.function(
        [x], [y, *sd.gradients(y, [x])], updates=dict(zip([mean, variance], statistics))
    )
    assert_allclose(f(batch)[0], batch)
    f(batch[:0], training=True)
    normalized, slope = f(batch, training=True)
    assert_allclose([normalized.mean((0, 2)) + 1, normalized.var((0, 2))], 1)
    assert_allclose(slope, 0, atol=1e-12)  # The sum is 0 whatever the batch.
    assert_allclose(mean.get_arr(), 0.1 * batch.mean((0, 2)))
    assert_allclose(variance.get_arr(), 0.9 + 0.1 * batch.var((0, 2), ddof=1))


def test_top_k_puts_nan_first_and_takes_a_fed_count(sd):
    values, indices = sd.nn.top_k([1.0, NAN, 3.0, 3.0], sd.placeholder("k", "int64", ()))
    f = sd.function(["k"], [values, indices])
    assert_array_equal(f(3), [[NAN, 3, 3], [1, 2, 3]])
    assert f(0)[0].shape == (0,)
    with pytest.raises(ShapeError):
        f(5)


def test_mistakes_are_raised_where_they_are_made(sd):
    x = sd.placeholder("x", "float32", (2, 4, 3))
    with pytest.raises(ShapeError, match="3 features but keys have 4"):
        sd.nn.scaled_dot_product_attention(x, x.mT, x.mT)
    with pytest.raises(ShapeError, match="cannot broadcast"):
        sd.nn.bias_add(x, np.ones(4))
    with pytest.raises(ArgumentError, match="dropout rate"):
        sd.nn.dropout(x, 1.5)
    with pytest.raises(ArgumentError, match="score_mode"):
        sd.nn.dot_product_attention_v2(x, x, score_mode="sum")


def test_log_softmax_keeps_a_probability_next_to_one(sd):
    first = sd.nn.log_softmax(sd.constant([0.0, -50.0])).eval()[0]
    assert first == pytest.approx(-np.exp(-50), rel=1e-14, abs=0)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "uint32", "int64"])
def test_order_is_stable_at_ties_zeros_and_nans(sd, dtype):
    choices = [0, 1, 2, 2**31 - 200] + [-0.0, -3, np.inf, -np.inf, np.nan, -np.nan] * (
        dtype[0] == "f"
    )
    values = (
        np.random.default_rng(0).choice(choices + [-7] * (dtype[0] == "i"), (4, 37)).astype(dtype)
    )
    x = sd.placeholder("x", dtype, values.shape)
    order, few, many = sd.function(
        [x], [np.argsort(x), sd.nn.top_k(x, 8)[1], sd.nn.top_k(x, 20)[1]]
    )(values)
    assert (order == np.argsort(values, kind="stable")).all()
    descending = 36 - np.argsort(values[:, ::-1], kind="stable")[:, ::-1]
    assert (few == descending[:, :8]).all() and (many == descending[:, :20]).all()


@pytest.mark.parametrize("length", [192, 211, 6200])
def test_top_k_of_long_rows_is_the_start_of_a_stable_sort(sd, length):
    x = np.random.default_rng(0).integers(length // 3, size=(length, 5)).astype("float32")
    x[:, 0], x[[70, -1], 1], x[-2:, 2], x[100, 2] = -np.inf, np.nan, length, length
    expected = np.argsort(np.where(np.isnan(x), -np.inf, -x), 0, kind="stable")[:2]
    np.testing.assert_array_equal(sd.nn.top_k(sd.var("x", x), 2, axis=0)[1].eval(), expected)
