import numpy as np
import pytest
from scipy import stats

from samediff import SameDiff
from samediff.errors import ArgumentError, DTypeError, ShapeError

COUNT = 20_000
CONTINUOUS = {
    "uniform": ((-1, 3), stats.uniform(-1, 4)),
    "normal": ((1, 2), stats.norm(1, 2)),
    "normal_truncated": ((1, 2), stats.truncnorm(-2, 2, 1, 2)),
    "log_normal": ((0.5, 0.7), stats.lognorm(0.7, scale=np.exp(0.5))),
    "exponential": ((4,), stats.expon(scale=0.25)),
}
DISCRETE = [
    ("uniform", (-3, 4), stats.randint(-3, 4)),
    ("bernoulli", (0.2,), stats.bernoulli(0.2)),
    ("binomial", (7, 0.9), stats.binom(7, 0.9)),
    ("binomial", (10**9, 0.4), stats.binom(10**9, 0.4)),
    ("binomial", (10**6, 2e-6), stats.binom(10**6, 2e-6)),
]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous_distributions(sd, name, dtype):
    parameters, distribution = CONTINUOUS[name]
    values = getattr(sd.random, name)(*parameters, COUNT, dtype).eval()
    low, high = distribution.support()
    assert values.dtype == dtype and low <= values.min() and values.max() <= high
    assert stats.kstest(values, distribution.cdf).pvalue > 1e-3
    assert abs(np.corrcoef(values[:-1], values[1:])[0, 1]) < 4 / COUNT**0.5


@pytest.mark.parametrize(("name", "parameters", "distribution"), DISCRETE)
def test_discrete_distributions(sd, name, parameters, distribution):
    values = getattr(sd.random, name)(*parameters, COUNT, "int64").eval()
    points, counts = np.unique(values, return_counts=True)
    assert distribution.pmf(points).min() > 0
    assert abs(counts.cumsum() / COUNT - distribution.cdf(points)).max() < 2 / COUNT**0.5


@pytest.mark.parametrize("name", CONTINUOUS)
def test_executors_agree_call_by_call(name):
    draws = [
        getattr(SameDiff(backend, seed=5).random, name)(*CONTINUOUS[name][0], 50, "float64")
        for backend in ("numpy", "native")
    ]
    for _ in range(2):
        np.testing.assert_allclose(draws[0].eval(), draws[1].eval(), 1e-12, 1e-14)


def test_calls_ops_and_seeds_all_differ(backend):
    values = []
    for seed in (0, 1):
        sd = SameDiff(backend, seed=seed)
        f = sd.function([], [sd.random.uniform(0, 1, 8, "float64") for _ in range(2)])
        values += [f(), f()]
    assert len(np.unique(values)) == 64


def test_steps_of_nested_loops_differ(sd):
    def inner(carry, _):
        return carry, sd.random.uniform(0, 1, 2, "float64")

    _, values = sd.scan(lambda carry, _: sd.scan(inner, carry, length=3), 0, length=4)
    assert len(np.unique(values.eval())) == 24


def test_a_shape_may_have_open_axes_and_the_dtype_follows_the_parameters(sd):
    mean = sd.placeholder("mean", "float64", ("batch", 1))
    y = sd.random.normal(mean, 0, ("batch", 3))
    assert (y.shape, y.dtype, sd.random.normal().dtype) == (("batch", 3), "float64", "float32")
    assert y.eval({mean: [[1.0], [2.0]]}).tolist() == [[1] * 3, [2] * 3]
    assert y.eval({mean: np.zeros((0, 1))}).shape == (0, 3)


def test_gradients_reach_the_parameters_through_the_same_draw(sd):
    mean, stddev = sd.var("mean", 1.0), sd.var("stddev", 2.0)
    y = sd.random.normal(mean, stddev, 9)
    values, to_mean, to_stddev = sd.function([], [y, *sd.gradients(y, [mean, stddev])])()
    np.testing.assert_allclose([to_mean, to_stddev], [9, (values - 1).sum() / 2])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_uniform_never_rounds_up_to_its_bound(sd, dtype):
    low, high = (2**23, 2**23 + 2) if dtype == "float32" else (100, 101)
    values = sd.random.uniform(low, high, COUNT, dtype).eval().astype(float)
    assert values.min() == low and values.max() < high


def test_certain_outcomes_and_the_whole_range_of_integers(sd):
    assert sd.random.bernoulli([0.0, 1.0], (500, 2), "int32").eval().sum(0).tolist() == [0, 500]
    for n, p in [(100, 0.0), (100, 1.0), (0, 0.5)]:
        assert set(sd.random.binomial(n, p, 50).eval()) == {n * p}
    wide = sd.random.uniform(-(2**63), 2**63 - 1, 100, "int64").eval()
    assert wide.min() < -(2**62) and wide.max() > 2**62
    assert len(set(sd.random.uniform(0, 256, COUNT, "uint8").eval())) == 256


@pytest.mark.parametrize(
    ("name", "arguments", "error"),
    [
        ("bernoulli", (1.5,), ArgumentError),
        ("binomial", (-1, 0.5), ArgumentError),
        ("binomial", (3, [0.5, 0.5]), ShapeError),
        ("exponential", (0,), ArgumentError),
        ("normal", (0, -1), ArgumentError),
        ("normal", (0, 1, 3, "int32"), DTypeError),
        ("normal", ([0, 1], 1, 3), ShapeError),
        ("uniform", (0.5, 3, 3, "int32"), DTypeError),
        ("uniform", (3, 3, 3, "int32"), ArgumentError),
        ("uniform", (0, 300, 3, "uint8"), ArgumentError),
    ],
)
def test_bad_parameters(sd, name, arguments, error):
    with pytest.raises(error):
        getattr(sd.random, name)(*arguments).eval()


def test_a_fed_probability_is_checked(sd):
    y = sd.random.bernoulli(sd.placeholder("p", "float32", ()), 3)
    with pytest.raises(ArgumentError, match="between 0 and 1"):
        y.eval({"p": np.nan})


def test_dropout_is_inverted_and_its_gradient_has_the_same_mask(sd):
    x = sd.var("x", np.ones(COUNT, "float32"))
    y = sd.nn.dropout(x, rate=0.2)
    f = sd.function([], [y, *sd.gradients(y, [x])])
    assert all((result == 1).all() for result in f())
    (first, slope), (second, _) = f(training=True), f(training=True)
    assert first.dtype == "float32" and set(first) == {0, 1.25}
    assert (first == slope).all()
    assert stats.binomtest(int((first == 0).sum()), COUNT, 0.2).pvalue > 1e-3
    assert stats.binomtest(int((first + second == 0).sum()), COUNT, 0.04).pvalue > 1e-3


@pytest.mark.parametrize("checkpoint", [False, True])
def test_the_gradient_of_a_loop_sees_the_mask_of_each_step(sd, checkpoint):
    x = sd.var("x", np.ones(400))
    y, _ = sd.scan(lambda h, _: (sd.nn.dropout(h, 0.5), None), x, length=4, checkpoint=checkpoint)
    values, slope = sd.function([], [y, *sd.gradients(y, [x])])(training=True)
    assert (values == slope).all() and 5 < np.count_nonzero(values) < 50


def test_dropout_at_the_extreme_rates(sd):
    x, rate = sd.var("x", [np.inf, 2.0]), sd.placeholder("rate", "float32", ())
    y = sd.nn.dropout(x, rate)
    f = sd.function([rate], [y, *sd.gradients(y, [x])])
    np.testing.assert_array_equal(f(0, training=True), [[np.inf, 2], [1, 1]])
    np.testing.assert_array_equal(f(1, training=True), np.zeros((2, 2)))


def test_attention_drops_weights_only_in_training(sd):
    x = sd.constant(np.zeros((8, 2)))
    y = sd.nn.scaled_dot_product_attention(x, x, np.eye(8), dropout_rate=0.5)
    assert set(y.eval().flat) == {0.125} and set(y.eval(training=True).flat) == {0, 0.25}


def test_random_crop_reaches_every_place_and_its_gradient_follows(sd):
    x = sd.var("x", np.arange(12.0).reshape(3, 4))
    y = sd.image.random_crop(x, (2, 2))
    f, corners = sd.function([], [y, *sd.gradients(y, [x])]), set()
    for _ in range(60):
        block, slope = f()
        assert np.flatnonzero(slope).tolist() == block.ravel().tolist()
        corners.add(block[0, 0])
    assert corners == {0, 1, 2, 4, 5, 6}
