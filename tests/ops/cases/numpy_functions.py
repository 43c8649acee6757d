import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tests.ops.table import complex_normal, integers, normal, positive, same, uniform

X, Y, CUBE = normal(4, 6), normal(4, 6, seed=1), normal(3, 4, 5)
V, SHORT, Z = normal(6), normal(4), complex_normal(6)
INTS, RISING = integers(0, 6, 3, 5), np.cumsum(positive(6))
GAPS = np.where(np.eye(4, 6, dtype=bool), np.nan, X)
SPECIAL = np.array([1.5, np.nan, np.inf, -np.inf])


def code(label, function, *inputs, **options):
    return same(function, *inputs, label=label, **options)


ELEMENTWISE = [
    same(np.round, 9 * X, decimals=1),
    same(np.round, 17 * INTS, decimals=-1),
    *(same(np.sinc, x) for x in (2 * X, 0.6 * Z)),
    same(np.nan_to_num, SPECIAL, posinf=7.0, neginf=-2),
    same(np.isclose, X, Y, atol=0.5),
    same(np.allclose, X, Y, rtol=0.1),
    code("equal", lambda x: (np.array_equal(x, x), np.array_equal(x, x[1:])), X),
    code("infinities", lambda x: (np.isposinf(x), np.isneginf(x), np.isreal(x)), SPECIAL),
    code("clip", lambda x, y: np.clip(x, min=y, max=1), X, Y),
    code("select", lambda x, y: np.select([x > 1, y > 0], [x * y, 2.0], y), X, Y),
    code("piecewise", lambda x: np.piecewise(x, [x > 0, x < -1], [np.sqrt, 3, np.sin]), X),
    code("choose", lambda i, x: np.choose(i % 3, [x, 2 * x, -x[0]]), INTS, normal(3, 5)),
]

JOINING = [
    code("atleast", lambda v: (*np.atleast_2d(v, v[0]), np.atleast_3d(v), np.atleast_1d(v[0])), V),
    code("hstack", lambda x, v: (np.hstack([x, x]), np.hstack([v, v[0], 1.0])), X, V),
    code("vstack", lambda x, v: np.vstack([x, v]), X, V),
    code("dstack", lambda x, y: np.dstack([x, y]), X, Y),
    code("column_stack", lambda x, v: np.column_stack([x, v]), X, SHORT),
    code("block", lambda x, y: np.block([[x, y], [y, -x]]), X, Y),
    same(np.append, X, V),
    code("insert", lambda x, v: np.insert(x, -2, v, axis=1), X, SHORT),
    code("insert", lambda x, v: np.insert(x, [6, 1, 1, -1], v), V, SHORT),
    code("delete", lambda x: [np.delete(x, i, 1) for i in (-2, [0, 3], slice(1, None, 2))], X),
    code("split", lambda x: [*np.hsplit(x, 3), *np.split(x, [1, 9]), *np.vsplit(x, [-1])], X),
    code("array_split", lambda x: np.array_split(x, 4, axis=1), X),
]

REARRANGING = [
    same(np.rot90, CUBE, k=3, axes=(2, 0)),
    code("flips", lambda x: (np.fliplr(x), np.flipud(x), np.matrix_transpose(x)), CUBE),
    same(np.rollaxis, CUBE, axis=0, start=3),
    code("resize", lambda v: np.resize(v, (3, 5)), V),
    same(np.broadcast_arrays, normal(4, 1), V),
    same(np.meshgrid, V, SHORT, normal(2)),
    same(np.meshgrid, V, SHORT, sparse=True, indexing="ij"),
    code("windows", lambda x: sliding_window_view(x, (2, 3)), X),
    code("apply", lambda x: np.apply_along_axis(lambda v: np.outer(v, v), 1, x), CUBE),
    code("apply_over", lambda x: np.apply_over_axes(np.sum, x, [0, 2]), CUBE),
    code("pad", lambda x: [np.pad(x, (1, 2), mode) for mode in ("mean", "maximum")], X),
    code("pad", lambda x, v: np.pad(x, [(2, 0), (1, 3)], "linear_ramp", end_values=v), X, V[:2]),
]

MATRICES = [
    same(np.diagonal, CUBE, offset=-1, axis1=2, axis2=0),
    same(np.trace, CUBE, offset=1),
    *(same(np.diag, x, k=-2) for x in (X, V)),
    same(np.diagflat, normal(2, 2), k=1),
    same(np.vander, V, N=3),
    same(np.outer, normal(2, 3), Z),
    same(np.kron, normal(2, 3), SHORT),
    same(np.inner, X, normal(2, 6)),
    same(np.vdot, Z, complex_normal(2, 3)),
    same(np.cross, CUBE, normal(3), axisa=0, axisc=1),
    code("einsum", lambda x, v: np.einsum(x, [..., 27], v, [27], [...], optimize=True), X, V),
]

STATISTICS = [
    same(np.var, X, axis=0, correction=1, dtype="float64"),
    code("std", lambda x, y: [f(x, 1, mean=y[:, :1], ddof=1) for f in (np.var, np.std)], X, Y),
    same(np.ptp, X, axis=1),
    same(np.count_nonzero, INTS, axis=0),
    *(same(f, X, axis=1, include_initial=True) for f in (np.cumulative_sum, np.cumulative_prod)),
    same(np.average, X, axis=0, returned=True),
    code("average", lambda x, w: np.average(x, (2, 0), w, True), CUBE, positive(5, 3)),
    same(np.cov, X, V),
    code(
        "cov",
        lambda x, w: np.cov(x, None, False, fweights=[1, 2, 1, 3], aweights=w),
        X,
        positive(4),
    ),
    same(np.corrcoef, X),
    *(same(f, GAPS, axis=1) for f in (np.nansum, np.nanprod, np.nanmean, np.nanvar, np.nanstd)),
    *(same(f, GAPS, axis=0) for f in (np.nanmax, np.nanmin, np.nanargmax, np.nanargmin)),
    *(same(f, GAPS, axis=1) for f in (np.nancumsum, np.nancumprod, np.nanmedian)),
    same(np.median, CUBE, axis=(2, 1), keepdims=True),
    same(np.quantile, X, uniform(0, 1, 3), axis=1),
    code(
        "weighted",
        lambda x, w: np.nanquantile(x, [0, 0.4, 1], 1, method="inverted_cdf", weights=w),
        GAPS,
        integers(0, 4, 4, 6),
        order=1,
    ),
    code("percentile", lambda x: np.nanpercentile(x, 30, axis=0, method="higher"), GAPS),
]

SEARCHING = [
    same(np.sort, X, axis=0, kind="quicksort"),
    same(np.argsort, INTS, stable=True),
    code("lexsort", lambda a, b: np.lexsort((a, b % 2)), INTS, INTS[::-1]),
    *(same(f, INTS) for f in (np.argwhere, np.flatnonzero, np.unique_all)),
    code("compress", lambda x, v: (x.compress(v > 0, 1), np.extract(x > 0, x)), X, V),
    code("unravel", lambda i: np.unravel_index(i, (2, 3), order="F"), INTS),
    code(
        "ravel",
        lambda i: np.ravel_multi_index(tuple(i[:3]), (2, 7, 3), "wrap", "F"),
        INTS,
        open_sizes=False,
    ),
    code("ix", lambda x, i: x[np.ix_(i[0] % 4, x[0] > 0)], X, INTS),
    code(
        "trim",
        lambda v: [np.trim_zeros(v, ends) for ends in ("fb", "b")],
        V * [0, 1, 0, 1, 0, 0],
        order=0,
    ),
    same(np.unique, X, return_inverse=True, return_counts=True),
    code("unique", lambda i: np.unique(i % 2, True, True, True, axis=1), INTS[:2]),
    same(np.intersect1d, INTS, np.array([9, 4, 1]), return_indices=True),
    *(same(f, INTS, np.array([9, 4, 1])) for f in (np.isin, np.union1d, np.setxor1d, np.setdiff1d)),
    *(
        same(np.digitize, INTS, bins, right=True)
        for bins in (np.array([1, 4]), np.array([4, 2, 1]))
    ),
    same(np.bincount, INTS[0], minlength=9),
    same(np.bincount, INTS[0], normal(5)),
    same(np.histogram, X, bins=4),
    code("histogram", lambda x, w: np.histogram(x, [-1, 0, 2], None, True, w), X, positive(4, 6)),
    code(
        "histogram2d",
        lambda x, w: np.histogram2d(x[0], x[1], [2, [-1, 0, 2]], density=True, weights=w),
        X,
        positive(6),
    ),
    code(
        "histogramdd",
        lambda x: np.histogramdd(x.T, 2, [(-1, 1), None, (0, 2), None]),
        X,
        open_sizes=False,
    ),
]

CALCULUS = [
    code("linspace", lambda a, b: np.linspace(a, b, 5, retstep=True, axis=1), V, normal()),
    same(np.logspace, normal(), V, num=4, base=2, endpoint=False),
    same(np.geomspace, -positive(3), -4 * positive(), num=5),
    same(np.diff, X, n=2, axis=0),
    code("diff", lambda x: (np.diff(x, prepend=x[0, 0], append=x[:, :2]), np.ediff1d(x, 1)), X),
    same(np.trapezoid, X, RISING),
    same(np.trapezoid, X, axis=0, dx=0.5),
    same(np.gradient, X),
    same(np.gradient, X, positive(), RISING, edge_order=2),
    same(np.unwrap, 5 * X),
    same(np.interp, uniform(-1, 9, 3, 5), RISING, V),
    same(np.interp, uniform(-9, 9, 7), V, normal(6, seed=1), period=2.5),
]

POLYNOMIALS = [
    *(same(np.convolve, V, SHORT, mode=mode) for mode in ("full", "same", "valid")),
    *(same(f, SHORT, Z, mode="same") for f in (np.convolve, np.correlate)),
    same(np.polyval, SHORT, X),
    same(np.polysub, SHORT, V),
    same(np.polyder, V, m=2),
    same(np.polydiv, V, SHORT, order=1),
    code("polyint", lambda p, k: np.polyint(p, 2, k), V, V[:2]),
    same(np.poly, SHORT, open_sizes=False),
    code("roots", lambda z: np.sort(np.roots(np.poly(z)).real), RISING[:3], open_sizes=False),
    code(
        "polyfit", lambda x, y, w: np.polyfit(x, y, 2, w=w, cov=True), V, X.T, positive(6), order=1
    ),
    code("polyfit", lambda x, y: np.polyfit(x, y, 1, full=True)[:4], V, RISING, order=0),
]

CASES = [
    *ELEMENTWISE, *JOINING, *REARRANGING, *MATRICES, *STATISTICS, *SEARCHING, *CALCULUS,
    *POLYNOMIALS,
]  # fmt: skip
