"""The loss, the conventions of gradients, and exact zeros."""

import numpy as np
import pytest

from samediff import SameDiff
from samediff.errors import GradientError
from tests.support import assert_values, on_numpy


@on_numpy
def test_which_variables_are_the_loss(sd):
    w = sd.var("w", [1.0, 2.0])
    with pytest.raises(GradientError, match="the graph has no loss"):
        sd.calculate_gradients({})
    square = (w * w).rename("square")
    w.argmax()
    sd.gradients(square, w)
    assert sd.calculate_gradients({})["w"].tolist() == [2, 4]
    triple = (3 * w).rename("triple")
    with pytest.raises(GradientError, match="any of 'square', 'triple'"):
        sd.calculate_gradients({})
    sd.loss.l2_loss(w)
    assert sd.calculate_gradients({})["w"].tolist() == [1, 2]
    square.mark_as_loss()
    triple.mark_as_loss()
    assert sd.calculate_gradients({})["w"].tolist() == [5, 7]
    sd.set_loss_variables(["triple"])
    assert sd.calculate_gradients({})["w"].tolist() == [3, 3]


@on_numpy
def test_gradients_and_outputs_for_any_kind_of_variable(sd):
    x, w, c = sd.placeholder("x", "float64", ()), sd.var("w", 2.0), sd.constant(5.0, "c")
    h = (x * w).rename("h")
    (h * c).rename("loss")
    assert sd.calculate_gradients({x: 3}, [x, "c"], h) == {"x": 10, "c": 6, "h": 5}
    assert sd.calculate_gradients_and_outputs({x: 3}, "loss") == ({"w": 15}, {"loss": 30})


@on_numpy
def test_a_gradient_has_the_shape_and_dtype_of_its_variable(sd):
    column, row = sd.var("column", np.float16([[1], [2]])), sd.var("row", np.float32([1, 2, 3]))
    apart = sd.var("apart", np.complex64([1]))
    (column * row * np.float64(1)).mark_as_loss()
    found = sd.calculate_gradients({})
    for x, want in [(column, [[6], [6]]), (row, [3, 3, 3]), (apart, [0])]:
        np.testing.assert_array_equal(found[x.name], np.array(want, x.dtype), strict=True)


def test_conventions(sd):
    z, x = sd.var("z", 3 + 4j), sd.var("x", [0.0, 0.0, -1.0])

    def slope(y, x):
        return sd.gradients(y, x)[0]

    expected = {
        slope(abs(z) ** 2, z): 6 + 8j,
        slope(z.imag, z): 1j,
        slope(np.angle(z), z): (-4 + 3j) / 25,
        slope(x.max(), x): [0.5, 0.5, 0],
        slope(np.maximum(x, x[0]), x): [2.5, 0.5, 0],
        slope(abs(x), x): [0, 0, -1],
        slope(sd.nn.relu(x), x): [0, 0, 0],
        slope(np.linalg.norm(x[:2]), x): [0, 0, 0],
        slope(x * sd.stop_gradient(x), x): [0, 0, -1],
        sd.gradients(x * x, x, [1, 2, 3])[0]: [0, 0, -6],
    }
    assert_values(sd, expected)


def through_a_product(sd, x):
    return (np.sqrt(x)[:, None] @ np.ones((1, 1)))[1:]


def through_weights(sd, x):
    return (np.sqrt(x)[:, None] @ x[None, 1:] / x[1])[1:]


def through_a_loop(sd, x):
    return sd.scan(lambda c, _: (c * c, None), x**0.125, length=2)[0][1]


def through_stacked_rows(sd, x):
    return sd.scan(lambda c, v: (c, np.sqrt(v)), None, x)[1][1]


def through_slots(sd, x):
    return sd.tensor_array(x.dtype).unstack(np.sqrt(x)).read(1)


@pytest.mark.parametrize(
    "root_of_second",
    [
        lambda sd, x: np.where(x > 0, np.sqrt(x), 0),
        lambda sd, x: np.exp(np.log(x) / 2)[x > 0],
        through_a_product,
        through_weights,
        through_a_loop,
        through_stacked_rows,
        through_slots,
    ],
)
def test_what_is_discarded_contributes_exactly_zero_at_every_order(sd, root_of_second):
    x = sd.placeholder("x", "float64", (2,))
    slopes = [root_of_second(sd, x)]
    for _ in range(3):
        slopes += sd.gradients(slopes[-1], x)
    f = sd.function(x, slopes[1:])
    for discarded in (0, -1, np.nan):
        np.testing.assert_allclose(f([discarded, 4]), [[0, 1 / 4], [0, -1 / 32], [0, 3 / 256]])


@on_numpy
def test_a_nan_that_meets_a_gradient_shows(sd):
    x = sd.var("x", [-1.0, 4.0])
    assert_values(sd, {sd.gradients(np.sqrt(x) @ np.ones(2), x)[0]: [np.nan, 0.25]})


def test_the_hessian_is_right_where_the_gradient_is_zero(sd):
    a, x = np.array([[1.0, 2.0], [3.0, 4.0]]), sd.var("x", [0.0, 0.0])
    assert_values(sd, {sd.hessian(np.sin(a @ x) ** 2, x): 2 * a.T @ a})


def test_a_long_chain_needs_no_recursion():
    sd = SameDiff("numpy")
    y = x = sd.var("x", 1.0)
    for _ in range(20_000):
        y = y + x
    assert sd.calculate_gradients({}) == {"x": 20_001}


@on_numpy
def test_check_gradients_works_in_float64_throughout(sd):
    x, w = sd.placeholder("x", "float32", (None,)), sd.var("w", np.complex64([1 + 2j]))

    def step(total, v):
        return total + np.sin(v * abs(w)).astype("float32"), None

    noisy = sd.tensor_array("float32").unstack(x * sd.random.normal(shape=3)).stack()
    sd.scan(step, 0, noisy)[0].mark_as_loss()
    assert sd.check_gradients({x: [1, 2, 3]})


@on_numpy
def test_check_gradients_names_the_wrong_element(sd):
    sd.custom_gradient(lambda x: (x * x, lambda g: g * x))(sd.var("w", [0.0, 3.0]))
    with pytest.raises(GradientError, match=r"'w' at \[1\] is 3, but finite differences give 6"):
        sd.check_gradients()
