"""The algebra of symbolic sizes, and shapes with open axes."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

from samediff import SameDiff
from samediff.errors import ShapeError, UnsupportedError
from samediff.graph.sizes import (
    Symbol,
    ceil_divide,
    max_size,
    min_size,
    never_negative,
    positive,
    substitute,
)
from tests.support import assert_values, on_numpy

N, M = Symbol("n"), Symbol("m")
n, m = N.size, M.size
# Each operation on sizes, with the same one on integers.
OPERATIONS = [
    *((f, f) for f in (operator.add, operator.sub, operator.mul)),
    (min_size, min),
    (max_size, max),
    (lambda a, b: a // (positive(b) + 1), lambda a, b: a // (max(b, 0) + 1)),
    (lambda a, b: (a + b) // -3, lambda a, b: (a + b) // -3),
    (lambda a, b: a * b % 4, lambda a, b: a * b % 4),
    (lambda a, b: ceil_divide(a - b, 2), lambda a, b: -((b - a) // 2)),
]
expressions = st.recursive(
    st.sampled_from([N, M]) | st.integers(-4, 6),
    lambda inner: st.tuples(st.sampled_from(OPERATIONS), inner, inner),
    max_leaves=8,
)


def repeatable(examples):
    return settings(max_examples=examples, deadline=None, derandomize=True, database=None)


def both_ways(expression, values):
    if not isinstance(expression, tuple):
        return getattr(expression, "size", expression), values.get(expression, expression)
    operation, *operands = expression
    return [f(a, b) for f, a, b in zip(operation, *(both_ways(x, values) for x in operands))]


@repeatable(200)
@given(expressions, st.integers(0, 7), st.integers(0, 7))
def test_the_normal_form_keeps_the_value(expression, a, b):
    size, value = both_ways(expression, {N: a, M: b})
    assert substitute(size, {N: a, M: b}) == value
    assert value >= 0 or not never_negative(size)


def test_equal_sizes_compare_equal():
    assert (n + 1) * (n - 1) == n**2 - 1
    assert (n * m * 6) // (2 * m) == 3 * n
    assert min_size(n, m) + max_size(n, m) == n + m
    assert type(n - n) is int
    assert repr(2 * n * m + positive(n - 3) - 1) == "2*n*m+max(n-3, 0)-1"


@pytest.mark.parametrize("use", [lambda: n > 2, lambda: 1 / n, lambda: 0.5 * n, lambda: n**0.5])
def test_what_needs_the_value_of_a_size_says_how_to_get_it(use):
    with pytest.raises(UnsupportedError, match="size_at"):
        use()


@st.composite
def indexed_shapes(draw):
    """An index, and shapes to try it on: the one it was drawn for, and ones with 0 and 1."""
    shape = tuple(draw(st.lists(st.integers(0, 5), min_size=1, max_size=3)))
    ends, steps = st.none() | st.integers(-7, 7), st.sampled_from([None, 1, 2, 3, -1, -2])
    entries = (
        st.builds(slice, ends, ends, steps)
        | st.integers(-3, 3)
        | st.lists(st.integers(-2, 2), min_size=2, max_size=2)
    )
    mixed = st.lists(entries, max_size=len(shape)).map(tuple)
    index = draw(mixed | basic_indices(shape, allow_newaxis=True))
    return index, [shape, (0, *shape[1:]), (*shape[:-1], 1), (6,) * len(shape)]


@pytest.mark.parametrize(("backend", "examples"), [("numpy", 100), ("native", 12)])
def test_indexing_with_open_sizes_is_numpys(backend, examples):
    @repeatable(examples)
    @given(indexed_shapes())
    def check(case):
        index, shapes = case
        sd = SameDiff(backend)
        x = sd.placeholder("x", "float64", (None,) * len(shapes[0]))
        y = x[index]
        f = sd.function(x, [y, *sd.gradients(y * y / 2, x)])
        for shape in shapes:
            array = np.arange(1.0, np.prod(shape) + 1).reshape(shape)
            try:
                expected = array[index]
            except IndexError:
                with pytest.raises(IndexError):
                    f(array)
                continue
            slope = np.zeros(shape)
            np.add.at(slope, index, expected)
            for found, want in zip(f(array), (expected, slope)):
                np.testing.assert_array_equal(found, want, strict=True)

    check()


def test_shapes_are_known_without_data():
    sd = SameDiff()
    x = sd.placeholder("x", "float32", ("batch", None, -1, 4))
    assert x.shape == ("batch", None, None, 4)
    assert (x @ np.ones((4, 2))).sum((1, 2)).shape == ("batch", 2)
    assert np.concatenate([x, x]).reshape(2, -1, *x.sizes[1:]).shape[:2] == (2, "batch")
    assert (x[:, 0, 0] + np.ones((3, 1))).shape == (3, 4)
    assert x[x > 0].shape == (None,)
    with pytest.raises(ShapeError, match="length is known only at run time"):
        len(x)


def test_a_named_axis_of_a_shape_computes_as_its_size(tmp_path):
    sd = SameDiff("numpy")
    x = sd.placeholder("x", "int64", ("rows", "columns"))
    rows, columns = x.shape
    assert (rows + "!", "<" + rows, {rows: 1}["rows"]) == ("rows!", "<rows", 1)
    assert x.reshape(rows * columns).sizes == (x.size,)
    np.tile(x, (2, 1)).reshape(2 * rows, columns)[: rows - 1, columns // 2].rename("y")
    sd.save(tmp_path / "model.sd")
    loaded = SameDiff.load(tmp_path / "model.sd", "numpy")
    assert loaded["y"].eval({"x": [[1, 2], [3, 4], [5, 6]]}).tolist() == [2, 4]


def test_an_open_axis_broadcasts_when_it_turns_out_to_be_1(sd):
    a, b = (sd.placeholder(name, "float64", (None,)) for name in "ab")
    f = sd.function([a, b], [a * b, *sd.gradients(a * b, b)])
    assert [y.tolist() for y in f([1, 2], [3, 4])] == [[3, 8], [1, 2]]
    assert [y.tolist() for y in f([1, 2], [3])] == [[3, 6], [3]]
    assert [y.tolist() for y in f([], [3])] == [[], [0]]
    with pytest.raises(ShapeError, match=r"multiply: shapes \[2\] and \[3\]"):
        f([1, 2], [1, 2, 3])


def test_a_size_that_depends_on_data_broadcasts_too(sd):
    x = sd.placeholder("x", "float64", (None,))
    f = sd.function(x, x[x > 0] + np.array([10, 20]))
    assert f([1, -1, 2]).tolist() == [11, 22]
    assert f([1, -1, -2]).tolist() == [11, 21]
    with pytest.raises(ShapeError, match="cannot be broadcast"):
        f([1, 2, 3])


def test_a_size_that_depends_on_data_is_checked_for_a_gradient_alone(sd):
    x = sd.placeholder("x", "float64", (None,))
    f = sd.function(x, sd.gradients(x[x > 0][1], x)[0])
    assert f([1, -1, 2]).tolist() == [0, 0, 1]
    with pytest.raises(IndexError, match="index 1 is out of range"):
        f([1, -1, -2])


@on_numpy
def test_sizes_are_operands(sd):
    x = sd.placeholder("x", "float32", ("n", 2))
    assert (x / x.size).dtype == "float32"
    assert_values(sd, {x.sum() / x.size: 1, x[0] * x.shape[0]: [3, 3]}, {x: np.ones((3, 2))})


@on_numpy
@pytest.mark.parametrize("value", [np.arange(3.0), np.arange(12.0).reshape(2, 2, 3)])
def test_an_unknown_rank_is_settled_at_the_call(sd, value):
    x, w = sd.placeholder("x", "float64"), np.array([1.0, 2, 3])
    product = np.tanh(x) @ w
    assert (x.shape, product.shape, product.dtype, x.sum().shape) == (None, None, "float64", ())
    last = sd.tensor_array("float64").unstack(x).read(1)
    assert last.shape is None
    expected = {
        product: np.tanh(value) @ w,
        sd.gradients(product, x)[0]: w / np.cosh(value) ** 2,
        sd.scan(lambda total, row: (total + row, None), 0, x)[0]: value.sum(0),
        sd.while_loop([0, x], lambda i, _: i < 2, lambda i, v: [i + 1, 2 * v])[1]: 4 * value,
        sd.vmap(np.sum)(x): value.reshape(len(value), -1).sum(1),
        last: value[1],
    }
    assert_values(sd, expected, {x: value})
    with pytest.raises(ShapeError, match="matmul: a has 2 columns but b has 3 rows"):
        product.eval({x: [1, 2]})


@pytest.mark.parametrize("dtype", ["bool", "int64", "float32"])
def test_each_constant_mask_gives_a_shape_of_its_own(dtype):
    sd = SameDiff("numpy")
    x, masks = sd.var("x", np.ones(100)), [np.arange(100) < count for count in (2, 3)]
    chosen = [np.compress(mask.astype(dtype), x) for mask in masks]
    assert [y.shape for y in chosen] == [(2,), (3,)]
    assert [x[sd.constant(mask)].shape for mask in masks] == [(2,), (3,)]
    assert np.compress(sd.placeholder("mask", dtype, (100,)), x).shape == (None,)


@pytest.mark.parametrize("lengths", [(1, 3), (3, 1), (3, 3), (1, 0)])
def test_the_size_of_a_broadcast_is_right_whichever_axis_is_one(lengths, tmp_path):
    sd = SameDiff("numpy")
    a, b = sd.placeholder("a", "float32", ("n",)), sd.placeholder("b", "float32", (None,))
    y = b + a + b
    assert y.shape == ("n",)
    y.reshape(y.sizes).rename("reshaped")
    (sd.ones(y.sizes) + 0 * (a.sum() + b.sum())).rename("filled")
    sd.save(tmp_path / "graph")
    feeds = dict(zip("ab", map(np.ones, lengths)))
    for graph in sd, SameDiff.load(tmp_path / "graph", backend="numpy"):
        for name in "reshaped", "filled":
            assert graph[name].eval(feeds).shape == np.broadcast_shapes(*lengths)
