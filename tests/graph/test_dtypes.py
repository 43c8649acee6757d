"""Dtype inference is NumPy's, needs no data, and runs again after an edit."""

import operator
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samediff import SameDiff, SameDiffError
from samediff.errors import DTypeError, GradientError, GraphError
from samediff.graph.dtypes import DTYPE_NAMES, as_dtype
from tests.support import on_numpy

DATA_TYPES = [as_dtype(name) for name in DTYPE_NAMES]
NUMPY_DTYPES = [dtype for dtype in DATA_TYPES if dtype.name != "bfloat16"]
SCALARS = [True, 2, 2.5, 2j, np.float32(2), np.float64(2), np.int16(2)]
BINARY = [
    *(operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv, operator.mod),
    *(np.power, operator.and_, operator.lshift, operator.eq, np.hypot, np.arctan2),
    lambda a, b: np.where(a != 0, a, b),
]
OF_ARRAYS = [operator.matmul, lambda a, b: np.concatenate([a, b]), lambda a, b: np.stack([a, b])]
UNARY = [
    *(operator.neg, operator.abs, operator.invert, np.exp, np.sqrt, np.tanh, np.square, np.floor),
    *(np.sum, np.mean, np.prod, np.var, np.cumsum, np.real, np.imag, np.angle, np.any, np.isnan),
]


def outcome(function, *operands):
    try:
        with np.errstate(all="ignore"):
            return function(*operands).dtype
    except TypeError:
        return TypeError


def assert_infers_as_numpy(function, *operands):
    """Each operand is a dtype, which stands for an array, or a scalar."""
    sd = SameDiff()
    arrays = [np.ones(2, x) if isinstance(x, np.dtype) else x for x in operands]
    variables = [
        sd.placeholder(f"x{i}", x, (None,)) if isinstance(x, np.dtype) else x
        for i, x in enumerate(operands)
    ]
    assert outcome(function, *variables) == outcome(function, *arrays), (function, operands)


def test_every_pair_of_dtypes():
    for function, a, b in product(BINARY + OF_ARRAYS, NUMPY_DTYPES, NUMPY_DTYPES):
        assert_infers_as_numpy(function, a, b)


def test_every_dtype_with_every_scalar():
    for function, dtype, scalar in product(BINARY, NUMPY_DTYPES, SCALARS):
        assert_infers_as_numpy(function, dtype, scalar)
        assert_infers_as_numpy(function, scalar, dtype)


def test_every_dtype_alone():
    for function, dtype in product(UNARY, NUMPY_DTYPES):
        assert_infers_as_numpy(function, dtype)


@pytest.mark.parametrize(("backend", "examples"), [("numpy", 150), ("native", 15)])
def test_the_inferred_dtype_is_the_one_you_get(backend, examples):
    dtypes = st.sampled_from(DATA_TYPES)

    @settings(max_examples=examples, deadline=None, derandomize=True, database=None)
    @given(
        st.sampled_from(UNARY), st.sampled_from(BINARY), dtypes, dtypes | st.sampled_from(SCALARS)
    )
    def check(outer, inner, a, b):
        sd = SameDiff(backend)
        x, array = sd.placeholder("x", a, (None,)), np.array([1, 2]).astype(a)
        other = np.array([1, 3]).astype(b) if isinstance(b, np.dtype) else b
        if outcome(lambda: outer(inner(x, other))) is TypeError:
            return
        y = outer(inner(x, other))
        assert y.eval({x: array}).dtype == y.dtype
        if "bfloat16" not in f"{a} {b}":
            assert y.dtype == outcome(lambda: outer(inner(array, other)))

    check()


@pytest.mark.parametrize(
    ("other", "result"),
    [(2.5, "bfloat16"), (np.int8(1), "bfloat16"), (np.float16(1), "float32"), (1j, "complex64")],
)
def test_bfloat16_promotes_as_float16_does(other, result):
    assert (SameDiff().placeholder("x", "bfloat16", ()) * other).dtype == result


def test_a_python_integer_must_fit():
    x = SameDiff().placeholder("x", "uint8", ())
    with pytest.raises(DTypeError, match="300 does not fit in uint8"):
        x + 300
    assert (x < 300).dtype == bool


def test_half_precision_is_summed_in_float32(sd):
    assert sd.placeholder("x", "bfloat16", (None,)).sum().eval({"x": np.ones(1000)}) == 1000


def model(sd):
    x, w = sd.placeholder("x", "float32", ("n", 2)), sd.var("w", np.float32([1, 2]))
    p = sd.nn.softmax(x * w, name="p")
    total, _ = sd.scan(lambda c, row: (c + row * w, None), 0, p, name="total")
    grown = sd.while_loop(total, lambda v: v.sum() < 9, lambda v: 2 * v, name="grown")
    chosen = sd.if_cond(grown[0] > 0, lambda: grown, lambda: 0, name="chosen")
    sd.gradients(chosen, x, name="slope")
    p.argmax(name="best")


@on_numpy
def test_overrides_reach_through_composites_loops_and_gradients_and_change_nothing(sd):
    model(sd)
    before = sd.calculate_output_data_types()
    assert {name for name, dtype in before.items() if dtype != "float32"} == {"best", "greater"}
    widened = sd.calculate_output_data_types({"w": "float64"})
    changed = {name for name in before if widened[name] != before[name]}
    assert changed == {"w", "multiply", "p", "total", "grown", "getitem", "chosen"}
    assert sd.calculate_output_data_types() == before


def test_converting_reaches_functions_that_are_compiled_already(sd):
    model(sd)
    f = sd.function("x", ["chosen", "slope"])
    narrow = f([[1, 2]])
    sd.convert_data_types({"x": "float64", "w": float})
    assert sd["w"].get_arr().dtype == sd["slope"].dtype == "float64"
    for wide, was in zip(f([[1, 2]]), narrow):
        assert wide.dtype == "float64"
        np.testing.assert_allclose(wide, was, rtol=1e-5)


@on_numpy
def test_converting_keeps_sizes_that_depend_on_data(sd):
    x = sd.placeholder("x", "float64", (None,))
    kept = x[x > 0]
    column = kept.reshape(kept.size, 1) / kept.size
    sd.convert_data_types({x: "float32"})
    assert column.eval({x: [1, -2, 3]}).tolist() == [[0.5], [1.5]]


@on_numpy
@pytest.mark.parametrize(
    ("dtypes", "error", "message"),
    [
        ({"p": "float64"}, GraphError, "'p' is computed"),
        ({"w": "int32"}, DTypeError, "only floats and complex numbers are trained"),
        ({"x": "text"}, DTypeError, "not a supported dtype"),
        ({"x": "int32"}, GradientError, "'x' is int32"),
        ({"x": "complex64"}, SameDiffError, r"'multiply'  complex64\[n, 2\]"),
    ],
)
def test_a_conversion_that_fails_changes_nothing(sd, dtypes, error, message):
    model(sd)
    before = sd.calculate_output_data_types()
    with pytest.raises(error, match=message):
        sd.convert_data_types(dtypes)
    assert sd.calculate_output_data_types() == before
    assert sd["chosen"].eval({"x": [[1, 2]]}).dtype == "float32"
