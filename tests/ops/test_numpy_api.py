"""NumPy code on variables: dtypes, keywords, edges and refusals. The op table has the rest."""

from itertools import product

import numpy as np
import pytest
import scipy.special as sp

from samediff import SameDiff
from samediff.errors import ArgumentError, GradientError, ShapeError, UnsupportedError
from samediff.graph.dtypes import DTYPE_NAMES
from samediff.graph.trees import leaves
from samediff.ops.numpy_api.quantiles import METHODS
from tests.ops.table import integers, normal

UFUNCS = sorted(
    {u for u in vars(np).values() if isinstance(u, np.ufunc)} - {np.isnat}, key=lambda u: u.__name__
)
DTYPES = [np.dtype(name) for name in DTYPE_NAMES if name != "bfloat16"]
X, V = normal(3, 4), normal(4)


def assert_same(sd, function, *arrays, open_sizes=False):
    """`function` gives the same dtypes, shapes and values on variables as on arrays."""
    arrays = list(map(np.asarray, arrays))
    inputs = [
        sd.placeholder(
            f"x{len(sd.variables())}", a.dtype, (None,) * a.ndim if open_sizes else a.shape
        )
        for a in arrays
    ]
    with np.errstate(all="ignore"):
        expected = leaves(function(*arrays))
    for got, want in zip(
        sd.function(inputs, leaves(function(*inputs)))(*arrays), expected, strict=True
    ):
        tolerance = 8 * np.finfo(got.dtype).eps if got.dtype.kind in "fc" else 0
        np.testing.assert_allclose(got, np.asarray(want), tolerance, tolerance, strict=True)


def dtypes_or_refusal(function, *operands):
    try:
        with np.errstate(all="ignore"):
            return [y.dtype for y in leaves(function(*operands))]
    except TypeError:
        return "refused"


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda u: u.__name__)
def test_every_ufunc_has_numpys_dtypes(ufunc):
    sd = SameDiff()
    pairs = [(np.ones((1, 1), d), sd.placeholder(d.name, d, (1, 1))) for d in DTYPES]
    numbers = [] if ufunc.signature or ufunc.nin == 1 else [(1, 1), (1.0, 1.0), (1j, 1j)]
    for operands in product(pairs, *[pairs + numbers] * (ufunc.nin - 1)):
        arrays, variables = zip(*operands)
        assert dtypes_or_refusal(ufunc, *variables) == dtypes_or_refusal(ufunc, *arrays), variables


@pytest.mark.parametrize("dtype", ["int8", "uint16", "float16", "float32"])
def test_ufuncs_agree_at_the_edges(sd, dtype):
    edges = [0, 1, 2, 7, 100, -1, -7, -128]
    edges += [-0.0, 0.5, -2.5, np.inf, -np.inf, np.nan] if "float" in dtype else []
    x = np.array(edges).astype(dtype)
    of_one = [np.fabs, np.cbrt, np.exp2, np.log2, np.log10, np.modf, np.frexp, np.spacing]
    of_two = [np.copysign, np.heaviside, np.fmax, np.fmin, np.fmod, np.divmod, np.nextafter]
    of_two += [np.logaddexp, np.logaddexp2, np.float_power]
    assert_same(sd, lambda x: [f(x) for f in of_one] + [f.outer(x, x) for f in of_two], x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_whole_logarithms_and_roots_are_exact(sd, dtype):
    info, whole = np.finfo(dtype), np.arange(-200, 200, dtype=dtype)
    twos, tens = np.arange(info.minexp - info.nmant, info.maxexp), np.arange(-37, 38)
    powers_of_ten = np.array([f"1e{n}" for n in tens]).astype(dtype)
    assert (np.log2(sd.constant(np.ldexp(dtype(1), twos))).eval() == twos).all()
    assert (np.exp2(sd.constant(twos, dtype=dtype)).eval() == np.ldexp(dtype(1), twos)).all()
    assert (np.log10(sd.constant(powers_of_ten)).eval() == tens).all()
    assert (np.cbrt(sd.constant(whole**3)).eval() == whole).all()


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float32"])
def test_functions_have_numpys_dtypes(dtype):
    functions = [
        np.sort, np.diff, np.unique, np.trace, np.diag, np.nansum, np.nanmean, np.nanmax,
        np.nancumsum, np.average, np.cov, np.round, np.nan_to_num, np.var, np.median,
        np.logical_xor.reduce, np.maximum.accumulate, np.add.accumulate, np.hypot.reduce,
        lambda x: np.outer(x, 2.0), lambda x: np.kron(x, x), lambda x: np.append(x, 1.0),
        lambda x: np.average(x, weights=x), lambda x: np.einsum("ij->i", x),
        lambda x: np.convolve(x[0], x[1]), lambda x: np.polyval(x[0], x), lambda x: x.clip(0, 1),
        lambda x: np.interp(x, [0, 1], [1, 2]), lambda x: np.select([x > 0], [x]),
        lambda x: np.linspace(0, x, 3), lambda x: np.geomspace(1, x, 3), np.trapezoid,
    ]  # fmt: skip
    if dtype != "bool":
        functions += [np.gradient, np.ptp, np.sinc, np.histogram, lambda x: np.vander(x[0])]
        functions += [lambda x: np.quantile(x, 0.3), lambda x: np.percentile(x, [30])]
    array = np.ones((2, 3), dtype)
    x = SameDiff().constant(array)
    for i, function in enumerate(functions):
        assert dtypes_or_refusal(function, x) == dtypes_or_refusal(function, array), (i, function)


def test_array_methods(sd):
    def methods(x):
        return [
            x.copy(), x.round(1), x.repeat(2, axis=0), x.diagonal(1), x.trace(), x.argsort(0),
            (x > 0).nonzero(), np.sort(x[0]).searchsorted(x), x.clip(max=0), divmod(x, 0.5),
            x.var(0, ddof=1), x.std(dtype="float32"), x.astype("float32", copy=False),
            (x > 0).choose([x, -x]), x.flatten("F"),
        ]  # fmt: skip

    assert_same(sd, methods, X)


def test_questions_about_the_type(sd):
    x = sd.placeholder("x", "float32", (3, 4))
    assert (np.ndim(x), np.shape(x), np.size(x), np.size(x, 1), x.nbytes) == (2, (3, 4), 12, 4, 48)
    assert (np.result_type(x, 1.0), np.result_type(x, "int64")) == (np.float32, np.float64)
    assert np.can_cast(x, "float64") and np.isrealobj(x) and not np.iscomplexobj(x)


def test_keywords_that_have_no_effect_on_values(sd):
    def calls(x):
        return [
            np.reshape(x, -1, copy=True), np.zeros_like(x, order="F", subok=False, device="cpu"),
            np.copy(x, order="F"), np.add(x, x, out=None, where=True, order="C", casting="no"),
            np.median(x.copy(), overwrite_input=True), np.sum(x, out=None), np.unique(x, axis=None),
        ]  # fmt: skip

    assert_same(sd, calls, X)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (np.packbits, "numpy.packbits"),
        (lambda x: sp.struve(1, x), "struve"),
        (lambda x: np.hypot.reduceat(x, [0]), "hypot.reduceat"),
        (lambda x: np.add(x, 1, where=x > 0), "'where'"),
        (lambda x: np.add(x, 1, out=np.zeros((3, 4))), "cannot write"),
        (lambda x: np.exp(x, out=x.T), "cannot write"),
        (lambda x: np.add((read := np.ones_like(x))[0], x, out=read), "cannot write"),
        (lambda x: np.pad(x, 1, "reflect", reflect_type="odd"), "'reflect_type'"),
        (lambda x: np.nan_to_num(x, copy=False), "copy=False"),
        (lambda x: np.fill_diagonal(x, 0), r"x.at\[index\]"),
        (lambda x: np.add.at(x, [0], 1), r"x.at\[index\]"),
        (lambda x: x.sort(), r"np.sort\(x\)"),
        (lambda x: x.item(), "cannot become an array"),
    ],
)
def test_what_is_lacking_names_itself(call, named):
    with pytest.raises(UnsupportedError, match=named):
        call(SameDiff().constant(X))


@pytest.mark.parametrize("name", sorted(set(np.emath.__all__) - {"logn", "power"}))
def test_emath_leaves_the_real_axis(name):
    function, x = getattr(np.emath, name), np.array([-4, 0, 0.5, 2])
    found = function(SameDiff("numpy").constant(x)).eval()
    with np.errstate(divide="ignore"):
        np.testing.assert_allclose(found, function(x), strict=True)


@pytest.mark.parametrize(("u", "v"), [([1, 2, 1], [1, 1]), ([1, 2], [1, 2, 3]), ([1, 2], 4)])
def test_polydiv_at_the_extremes_of_degree(u, v):
    sd = SameDiff("numpy")
    for found, expected in zip(np.polydiv(sd.constant(u), v), np.polydiv(u, v)):
        np.testing.assert_allclose(found.eval(), expected, strict=True)


@pytest.mark.parametrize(
    ("method", "weights"),
    [("linear", [1, 1]), *(("inverted_cdf", w) for w in ([0, 0], [-1, 2], [np.nan, 1], [1, 1, 1]))],
)
def test_bad_weights_of_a_quantile_are_refused(method, weights):
    with pytest.raises(ValueError):
        np.quantile(SameDiff("numpy").constant([1, 2]), 0.5, method=method, weights=weights).eval()


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.add(x, x, dtype="int32"),
        lambda x: np.add(x, np.float32(1), casting="no"),
        lambda x: x.astype("float32", casting="safe"),
        lambda x: np.concatenate([x, x], dtype="int64"),
        lambda x: np.einsum("ij,ij", x, x, dtype="float32"),
    ],
)
def test_casting_rules_hold(call):
    for x in (X, SameDiff().constant(X)):
        with pytest.raises(TypeError):
            call(x)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.quantile(x, 1.5),
        lambda x: np.bincount(x.astype(int).ravel() - 5),
        lambda x: np.digitize(x, np.array([0, 2, 1])),
        lambda x: np.nanargmax(x * np.nan),
        lambda x: np.insert(x, 13, 0.0),
        lambda x: np.delete(x, 12),
        lambda x: np.choose(x.astype(int) + 9, [x, -x]),
        lambda x: np.histogram(x * np.inf),
        lambda x: np.gradient(x[:1]),
        lambda x: np.split(x, 2),
        lambda x: np.pad(x, 1, "edge", constant_values=1),
        lambda x: np.average(x, weights=0 * x),
        lambda x: np.arctan2.reduce(x[:0]),
    ],
)
def test_bad_data_raises(sd, call):
    with pytest.raises((ValueError, IndexError)):
        leaves(call(sd.placeholder("x", X.dtype, (None, None))))[0].eval({"x": X})


def test_a_ufunc_writes_into_a_blank_array(sd):
    def logarithms(x):
        out = np.full_like(x, 7, dtype="float32")
        np.log(x, out=out, where=x > 0)
        return out

    assert_same(sd, logarithms, X, open_sizes=True)


def test_negative_constant_power_of_integers_raises_at_the_line(sd):
    x = sd.placeholder("x", "int32", (3,))
    with pytest.raises(ArgumentError, match="negative integer power"):
        x**-1
    assert (x**-1.0).dtype == np.float64


def test_shape_parameter_has_no_derivative(sd):
    a = sd.var("a", 2.0)
    with pytest.raises(GradientError, match="no derivative by a"):
        sd.gradients(sp.gammainc(a, 1.0), [a])[0].eval()


def test_clip_with_bounds_beyond_the_dtype(sd):
    assert_same(sd, lambda x: np.clip(x, -5, 1000), np.uint8([0, 200]))


@pytest.mark.parametrize("method", METHODS)
def test_quantile_methods(sd, method):
    levels = np.linspace(0, 1, 17)
    assert_same(sd, lambda x: np.quantile(x, levels, axis=1, method=method), X, open_sizes=True)


@pytest.mark.parametrize(("m", "n"), [(1, 1), (2, 5), (5, 2), (3, 4), (4, 3), (4, 4)])
def test_either_vector_of_a_convolution_may_be_longer(sd, m, n):
    def all_modes(a, v):
        return [
            f(a, v, mode) for f in (np.convolve, np.correlate) for mode in ("full", "same", "valid")
        ]

    assert_same(sd, all_modes, integers(-9, 9, m), integers(-9, 9, n, seed=1), open_sizes=True)


def test_interp_at_and_beyond_its_points(sd):
    x = [-np.inf, 0, 0.5, 1, 2, 3, np.inf, np.nan]
    assert_same(sd, np.interp, x, [0.0, 1, 1, 2], [1.0, 2, 5, 7])
    assert_same(sd, lambda *a: np.interp(*a, left=-1, right=9), x[:-1], [1.0], [4.0])


def test_nan_in_sets_and_orders(sd):
    def calls(x):
        return np.unique(x, return_counts=True), np.unique_all(x), np.isin(x, x), np.sort(x)

    assert_same(sd, calls, [2, np.nan, 1, 2, np.nan], open_sizes=True)


def test_reduce_with_initial_and_where(sd):
    def calls(x):
        chosen = x > -0.5
        return [f.reduce(x, 1, initial=0.5, where=chosen) for f in (np.logaddexp, np.fmin, np.add)]

    assert_same(sd, calls, X)


@pytest.mark.parametrize(
    ("subscripts", "error", "reason"),
    [
        ("ij", ArgumentError, "1 operands, not 2"),
        ("i1,j", ArgumentError, "only letters"),
        ("ij,j->k", ArgumentError, "in no operand"),
        ("ij,j->ii", ArgumentError, "twice"),
        ("...j,j->", ArgumentError, "needs `...`"),
        ("i,j", ShapeError, "2 axes"),
        ("ij,i", ShapeError, "'i' has sizes 3 and 4"),
        ("ii,j", ShapeError, "in one operand"),
    ],
)
def test_einsum_explains_bad_subscripts(subscripts, error, reason):
    with pytest.raises(error, match=reason):
        SameDiff().einsum(subscripts, X, V)


def test_einsum_avoids_a_huge_intermediate(sd):
    v = sd.constant(np.ones(10**6))
    assert sd.einsum("i,j,i,j", v, v, v, v).eval() == 10**12


@pytest.mark.parametrize("function", [np.nonzero, np.gradient])
def test_one_result_for_each_axis_needs_the_rank(function):
    with pytest.raises(ShapeError, match="unknown rank of 'x'"):
        function(SameDiff().placeholder("x"))
