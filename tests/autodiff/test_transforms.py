"""jvp, jacobian, hessian, hvp, vmap, checkpoint and custom_gradient, together and with loops."""

import numpy as np
import pytest

from samediff import custom_gradient
from samediff.errors import ArgumentError, GradientError, ShapeError
from tests.support import assert_values, on_numpy, primitives

X, V = np.array([1.5, 2.0, 0.5]), np.array([1.0, -2.0, 3.0])
ROWS = np.arange(6.0).reshape(2, 3)


def by_while_loop(sd, x):
    return sd.while_loop([1, x], lambda i, _: i < 4, lambda i, y: [i + 1, y * x])[1]


def by_scan(sd, x):
    return sd.scan(lambda y, _: (y * x, y), x, length=5)[1][3]


def by_branch(sd, x):
    return sd.if_cond(x.min() > 1, lambda: x**4, lambda: np.square(x * x))


def by_slots(sd, x):
    slots = sd.tensor_array(x.dtype).write(0, x * x)
    return slots.write(1, slots.read(0) ** 2).read(1)


def by_checkpoint(sd, x):
    return sd.checkpoint(lambda y, power: (y * x) ** power)(x, power=2)


def by_custom_gradient(sd, x):
    return custom_gradient(lambda y: (sd.stop_gradient(y) ** 4, lambda g: 4 * g * y**3))(x)


FOURTH_POWERS = [by_while_loop, by_scan, by_branch, by_slots, by_checkpoint, by_custom_gradient]


@pytest.mark.parametrize(
    ("backend", "power"), [*(("numpy", f) for f in FOURTH_POWERS), ("native", by_while_loop)]
)
def test_the_transforms_compose(sd, power):
    x = sd.placeholder("x", "float64", (None,))
    y, mapped = power(sd, x), sd.vmap(lambda v: power(sd, v))(x)
    expected = {
        sd.jvp(y, x, V): 4 * X**3 * V,
        sd.jacobian(y, x): np.diag(4 * X**3),
        sd.hessian(y, x): np.diag(12 * X**2),
        sd.hvp(y, x, V): 12 * X**2 * V,
        sd.jvp(sd.jvp(y, x, V), x, 1): 12 * X**2 * V,
        sd.gradients(sd.hessian(y, x), x)[0]: 24 * X,
        sd.hessian(mapped, x): np.diag(12 * X**2),
        sd.vmap(lambda v: sd.hessian(power(sd, v), v))(x): 12 * X**2,
        sd.vmap(lambda v: sd.hvp(y, x, v))(ROWS): 12 * X**2 * ROWS,
    }
    assert_values(sd, expected, {x: X})


@on_numpy
def test_shapes_of_derivatives(sd):
    a, x = sd.var("a", ROWS), sd.placeholder("x", "float64", ("n",))
    assert sd.hessian(np.sin(x), x).shape == ("n", "n")
    tall = a[0, 0] * np.arange(40.0)
    expected = {
        sd.jacobian(a @ x, a): np.eye(2)[:, :, None] * X,
        sd.jacobian(tall, a)[:, 0, 0]: np.arange(40),
        sd.jacobian(x[x > 1] ** 2, x): np.diag(2 * X)[:2],
        sd.jvp([a @ x], ["a", "x"], [ROWS, V])[0]: ROWS @ X + ROWS @ V,
    }
    expected |= zip(sd.hvp(a @ x, [a, x], [ROWS, V]), [[V, V], ROWS.sum(0)])
    assert_values(sd, expected, {x: X})


@on_numpy
def test_a_zero_tangent_stays_zero(sd):
    x = sd.var("x", [0.0, 1.0])
    y = np.sqrt(x)
    assert_values(sd, {sd.jvp(y, x, [0, 1]): [0, 0.5], sd.jacobian(y, x): [[np.inf, 0], [0, 0.5]]})


@on_numpy
def test_jvp_of_complex_numbers(sd):
    z = sd.var("z", 1 + 2j)
    assert_values(sd, {sd.jvp(z * z, z, 1j): -4 + 2j, sd.jvp(z.conj(), z, 1j): -1j})
    with pytest.raises(GradientError, match="no single Jacobian"):
        sd.jacobian(z * z, z)


@on_numpy
def test_the_forms_of_vmap(sd):
    a, w = sd.constant(ROWS), sd.var("w", X)
    first, second = sd.vmap(lambda r: (r, 2 * r), out_axes=(0, 1))(a)
    expected = {
        first: ROWS,
        second: 2 * ROWS.T,
        sd.vmap(np.multiply, (1, None), -1)(a, 2): 2 * ROWS,
        sd.vmap(lambda r, scale: r["v"] * scale)({"v": [1, 2, 3]}, scale=2): [2, 4, 6],
        sd.vmap(sd.vmap(np.multiply, (0, None)), (None, 0))(w, V): np.outer(V, X),
        sd.vmap(lambda _: 1)(a): [1, 1],
        sd.vmap(lambda r: r[r > 1].sum())(a): [2, 12],
        sd.vmap(lambda i: w[i : i + 2])([0, 1]): [X[:2], X[1:]],
        sd.vmap(lambda r: sd.gradients((w @ r) ** 2, "w")[0])(a): 2 * (ROWS @ X)[:, None] * ROWS,
    }
    assert_values(sd, expected)


def test_each_example_takes_its_own_number_of_steps(sd):
    x = sd.placeholder("x", "float64", (None,))
    y = sd.vmap(lambda a: sd.while_loop(a, lambda v: v < 10, lambda v: v * a))(x)
    f = sd.function(x, [y, *sd.gradients(y, x)])
    assert [v.tolist() for v in f([2, 3, 11])] == [[16, 27, 11], [32, 27, 1]]
    assert [v.tolist() for v in f([])] == [[], []]


@on_numpy
def test_vmap_vectorises_instead_of_looping(sd):
    x, w = sd.placeholder("x", "float64", (None, 3)), sd.var("w", ROWS)
    f = sd.function(x, sd.vmap(lambda r: sd.gradients(sd.nn.softmax(w @ r)[0], w)[0])(x))
    assert "_loop" not in [op.op_name for op in primitives(f, (5, 3))]


@on_numpy
@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, ShapeError, "have 2 and 3 rows"),
        ({"in_axes": [0]}, ArgumentError, "a list of 1 against a list of 2"),
        ({"in_axes": None}, ArgumentError, "no array to go over"),
        ({"in_axes": (1, 0), "out_axes": (0, 0)}, ArgumentError, "a list of 2 against one value"),
    ],
)
def test_mistakes_with_vmap(sd, options, error, message):
    with pytest.raises(error, match=message):
        sd.vmap(np.add, **options)(ROWS, X)


@on_numpy
def test_checkpoint_computes_inner_values_again_with_the_same_random_ones(sd):
    x = sd.placeholder("x", "float64", (3,))
    y = sd.checkpoint(lambda x: np.exp(x) * sd.random.normal(shape=3))(x)
    f = sd.function(x, [y, *sd.gradients(y, x)])
    assert [op.op_name for op in primitives(f, (3,))].count("exp") >= 2
    np.testing.assert_allclose(*f(X))


@on_numpy
def test_custom_gradient_with_several_arguments_and_results(sd):
    @custom_gradient
    def peak(a, b, *, scale):
        return ((a * b).max(), a.argmax()), lambda g: (scale * g[0] * b, None)

    a, b = sd.var("a", X), sd.var("b", V)
    value, place = peak(a, b=b, scale=10)
    slopes = sd.gradients(value, [a, b])
    assert_values(sd, {value: 1.5, place: 1, slopes[0]: 10 * V, slopes[1]: [0, 0, 0]})


@on_numpy
def test_a_custom_gradient_keeps_zeros_exact(sd):
    root = custom_gradient(lambda x: (np.sqrt(x), lambda g: 0.5 / np.sqrt(x) * g))
    x = sd.var("x", [0.0, 4.0])
    assert_values(sd, {sd.gradients(root(x)[1], x)[0]: [0, 0.25]})


@on_numpy
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x[:2], "must return a pair"),
        (lambda x: (x, lambda g: (g, g)), "2 gradients were returned for 1 arguments"),
        (lambda x: (x, lambda g: g[:2]), r"float64\[2\] for an argument that is float64\[3\]"),
        (lambda x: (x * x.graph.find("w"), lambda g: g), "uses but does not take"),
    ],
)
def test_mistakes_with_custom_gradient(sd, function, message):
    w = sd.var("w", X)
    with pytest.raises(GradientError, match=message):
        sd.gradients(custom_gradient(function)(w), w)[0].eval()


@on_numpy
def test_directions_are_paired_with_variables_by_key(sd):
    x = {"b": sd.var("a", [1.0, 2.0]), "a": [sd.var("b", 3.0)]}
    along, y = {"a": [10], "b": [1, 0]}, x["b"] * x["a"][0]
    moved, bent = sd.jvp({"y": y}, x, along), sd.hvp(y, x, along)
    assert_values(sd, {moved["y"]: [13, 20], bent["b"]: [10, 10], bent["a"][0]: 1})
    with pytest.raises(ArgumentError, match=r"a dict of \[.b., .a.\] against a dict of \[.a.\]"):
        sd.jvp(y, x, {"a": [10]})
    with pytest.raises(ArgumentError, match="tangents differ in form: a list of 1 against"):
        sd.jvp(y, x, along | {"a": [1, 2]})


@on_numpy
def test_the_axes_of_vmap_follow_dicts(sd):
    def scaled(given):
        return {"y": given["row"] * given["scale"], "x": (given["row"], None)}

    given = {"scale": X, "row": sd.constant(ROWS)}
    found = sd.vmap(scaled, [{"scale": None, "row": 0}], {"y": 1, "x": 0})(given)
    assert_values(sd, {found["y"]: (ROWS * X).T, found["x"][0]: ROWS})
    with pytest.raises(ArgumentError, match="out_axes and the result differ in form"):
        sd.vmap(scaled, [{"scale": None, "row": 0}], [1, 0])(given)
