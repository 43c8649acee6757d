"""Ops that users define by subclassing DifferentialFunction."""

import numpy as np
import pytest

from samediff import DifferentialFunction
from samediff.errors import DTypeError, GradientError, ShapeError
from tests.support import assert_values, on_numpy


class Log(DifferentialFunction):
    def compute(self, x):
        return np.log(x)

    def do_diff(self, grads):
        return grads[0] / self.arg()


class Scaled(DifferentialFunction):
    factor: object

    def compute(self, a, b):
        return [self.factor * a * b]

    def do_diff(self, grads):
        return [grads[0] * self.factor * self.rarg, grads[0] * self.factor * self.larg]


class Unique(DifferentialFunction):
    def calculate_output_data_types(self, dtypes):
        return [dtypes[0], "int64"]

    def calculate_output_shape(self, shapes):
        return [(None,)]

    def compute(self, x):
        return np.unique(x, return_counts=True)


class Twice(DifferentialFunction):
    def calculate_output_shape(self, shapes):
        return [(2 * shapes[0][0],)]

    def compute(self, x):
        return [np.repeat(x, 2)]

    def do_diff(self, grads):
        return [grads[0].reshape(-1, 2).sum(1)]


class Apply(DifferentialFunction):
    def compute(self, x):
        return self.function(x)


def test_it_works_in_loops_under_vmap_and_to_any_order(sd):
    x = sd.placeholder("x", "float64", (None,))
    total, _ = sd.scan(lambda c, v: (c + Log()(v), None), 0, x)
    expected = {
        total: np.log(8),
        sd.hessian(total, x): np.diag([-1 / 4, -1 / 16]),
        sd.vmap(Log())(x): np.log([2, 4]),
    }
    assert_values(sd, expected, {x: [2, 4]})


@on_numpy
def test_it_can_be_made_as_in_samediff(sd):
    a, b = sd.var("a", [1.0, 2.0]), sd.var("b", 3.0)
    op = Scaled(sd, a, b, factor=2, name="y")
    assert (sd.ops(), op.properties, op.op_name) == ([op], {"factor": 2}, "Scaled")
    expected = {
        sd["y"]: [6, 12],
        sd.gradients(op.output_variables, b)[0]: 6,
        Scaled(sd, [a, 5], factor=1).output: [5, 10],
    }
    assert_values(sd, expected)
    with pytest.raises(DTypeError, match=r"Log\(\)\(x\)"):
        Log(a)


@on_numpy
def test_ops_with_different_properties_stay_apart(sd):
    x = sd.constant([1.0])
    factors = [0.0, -0.0, np.array([2.0]), np.array([3.0])]
    found = sd.function([], [Scaled(factor=factor)(x, x) for factor in factors])()
    assert str(np.concatenate(found).tolist()) == "[0.0, -0.0, 2.0, 3.0]"


@on_numpy
def test_a_zero_gradient_stays_zero_in_a_users_rule(sd):
    class Transformed(DifferentialFunction):
        def compute(self, x):
            return matrix @ x

        def do_diff(self, grads):
            return matrix.T @ grads[0]

    matrix, x = np.array([[np.inf, 1], [2, 3]]), sd.var("x", [0.0, 4.0])
    slopes = [sd.gradients(op(x)[1], x)[0] for op in (Log(), Transformed())]
    assert_values(sd, dict(zip(slopes, [[0, 0.25], [2, 3]])))


def test_sizes_that_are_open_or_depend_on_data(sd):
    x = sd.placeholder("x", "float64", ("n",))
    values, counts = Unique()(x)
    assert (values.shape, counts.dtype) == ((None,), "int64")
    _, distinct = sd.scan(lambda c, v: (c, Unique()(x[x <= v])[0].sum()), None, x)
    f = sd.function(x, [values * counts, distinct, *sd.gradients(Twice()(x) ** 2, x)])
    assert [y.tolist() for y in f([3, 1, 3])] == [[1, 6], [4, 1, 4], [12, 4, 12]]
    assert [y.tolist() for y in f([])] == [[], [], []]


@pytest.mark.parametrize("kind", [KeyError, KeyboardInterrupt])
def test_an_exception_in_a_compiled_loop_comes_out_as_itself(sd, kind):
    def picky(v):
        if v < 0:
            raise kind("negative")
        return v

    x, w = sd.placeholder("x", "float64", (None,)), sd.var("w", 0.0)
    total, _ = sd.scan(lambda c, v: (c + Apply(function=picky)(v), None), w, x)
    f = sd.function(x, total, updates={w: total})
    with pytest.raises(kind, match="negative") as caught:
        f([1, -1, 2])
    if kind is KeyError:
        assert "Apply(function=picky)" in caught.value.__notes__[0]
    assert f([1, 2]) == 3


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: x[:1], ShapeError, r"Apply: compute gave shape \[1\], but \[2\] was inferred"),
        (lambda x: x * 1j, DTypeError, "compute gave complex128, but float64 was inferred"),
        (lambda x: [x, x], ShapeError, "compute gave 2 arrays, but 1 were inferred"),
        (lambda x: np.add(x, 1, out=x), ValueError, "read-only"),
    ],
)
def test_compute_is_held_to_what_was_inferred(sd, function, error, message):
    with pytest.raises(error, match=message):
        Apply(function=function)(sd.var("x", [1.0, 2.0])).eval()


@on_numpy
def test_an_op_without_a_derivative_names_itself(sd):
    x = sd.var("x", [1.0, 2.0])
    y = Apply(function=np.sort)(x)
    with pytest.raises(GradientError, match="Apply: it has no derivative"):
        sd.gradients(y, x)
    looped, _ = sd.scan(lambda c, _: (Apply(function=np.sort)(c), None), x, length=2)
    with pytest.raises(GradientError, match="Apply: it has no derivative"):
        sd.gradients(looped, x)[0].eval()
    assert sd.gradients(sd.stop_gradient(y) * x, x)[0].eval().tolist() == [1, 2]


@on_numpy
def test_an_exception_in_do_diff_says_where_the_op_was_built(sd):
    class Careless(Log):
        def do_diff(self, grads):
            return grads[1]

    x = sd.var("x", 1.0)
    with pytest.raises(IndexError, match=r"built at test_custom_ops\.py"):
        sd.gradients(Careless()(x), x)[0].eval()
