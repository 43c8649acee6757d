from functools import partial

import numpy as np

from samediff.ops import base
from tests.ops.table import Case, complex_normal, integers, normal, same

X, M = normal(3, 4, 6), normal(4, 5)
NORMS = {base.norm1: 1, base.norm2: 2, base.normmax: np.inf}


def row(op, reference, *inputs, open_sizes=True, **keywords):
    """A row whose reference takes only the arrays."""
    return Case(op, lambda *arrays, **_: reference(*arrays), inputs, keywords, 2, open_sizes)


def is_positive(x):
    return x > 0


def clipped(x):
    return x * np.minimum(1, 2 / np.linalg.norm(x, axis=1, keepdims=True))


CASES = [
    *(Case(f, partial(np.linalg.vector_norm, ord=p), [X], {"axis": 1}) for f, p in NORMS.items()),
    Case(base.norm2, np.linalg.vector_norm, [X]),
    Case(base.norm2, np.linalg.norm, [complex_normal(3, 4)], {"axis": 0, "keepdims": True}),
    row(base.squared_norm, lambda z: (abs(z) ** 2).sum(1), complex_normal(3, 4), axis=1),
    row(base.clip_by_norm, clipped, M, clip_value=2.0, axis=1),
    same(np.tile, M, reps=(2, 1, 3)),
    same(np.tile, X, reps=2),
    same(np.repeat, X, repeats=2, axis=1),
    same(np.repeat, M, repeats=[2, 0, 1, 3], axis=0),
    same(np.repeat, normal(2, 3), np.array([0, 2, 0, 0, 3, 0])),
    row(base.split, lambda x: np.split(x, 3, -1), X, num=3, axis=-1),
    row(base.split_v, lambda x: np.split(x, [1, 4], 2), X, sizes=[1, -1, 2], axis=2),
    row(base.unstack, lambda x: list(x), X, num=3),
    same(np.unstack, X, axis=1, open_sizes=False),
    row(base.slice, lambda x: x[1:3, :1, 2:], X, begin=[1, 0, 2], size=[2, 1, -1]),
    row(base.slice, lambda x, *_: x[1:, 2:4], M, np.array([1, 2]), np.array([-1, 2]),
        open_sizes=False),
    row(base.strided_slice, lambda x: x[:2, 3:0:-2], X, begin=[1, 3], end=[2, 0], strides=[1, -2],
        begin_mask=1),
    row(base.strided_slice, lambda x: x[-1, None, ..., 2:], X, begin=[-1, 0, 0, 2], end=[0] * 4,
        shrink_axis_mask=1, new_axis_mask=2, ellipsis_mask=4, end_mask=8),
    row(base.range, lambda: np.float32([1, 0.75, 0.5]), start=1, stop=0.3, step=-0.25),
    Case(base.range, np.arange, [np.array(0.5), np.array(3.0), np.array(0.7)]),
    Case(base.range, np.arange, [np.array(9), np.array(-2), np.array(-3)]),
    Case(lambda x: base.range(1, x.sizes[0], 2), lambda x: np.array([1, 3]), [M], label="range"),
    Case(base.linspace, np.linspace, [normal(3), normal(2, 1)], {"num": 5}),
    Case(base.linspace, np.linspace, [normal(), normal(seed=1)], {"num": 4, "endpoint": False}),
    row(base.one_hot, lambda i: np.eye(5, dtype="f4")[i], integers(0, 5, 2, 3), depth=5),
    row(base.one_hot, lambda i: np.int8([[7, 2, 7], [2, 7, 7]]), np.int32([1, 0, -1]),
        depth=2, axis=0, on=2, off=7, dtype="int8"),
    row(base.sequence_mask, lambda n: np.bool_([[1, 1], [0, 0], [1, 0]]), np.array([2, 0, 1])),
    row(base.sequence_mask, lambda n: np.int8([[1, 0], [1, 1]]), np.array([1, 5]),
        max_len=2, dtype="int8"),
    Case(base.variance, partial(np.var, ddof=1), [X], {"axis": 1}),
    Case(base.standard_deviation, partial(np.std, ddof=1), [X], {"axis": (0, 2)}),
    row(base.variance, np.var, X, bias_corrected=False),
    same(lambda x: np.std(x, axis=1, where=x < 1), M, label="std where"),
    same(np.std, complex_normal(3, 4), axis=1),
    Case(base.max, np.maximum, [M, normal(5)]),
    Case(base.min, np.minimum, [M, normal(5)]),
    Case(base.max, np.max, [M], {"axis": 1, "keepdims": True}),
    Case(base.scalar_floor_mod, np.fmod, [9 * M, normal(5)]),
    Case(base.scalar_floor_mod, np.fmod, [integers(-40, 40, 5, 4), np.array([-7, 7, 1, -3])]),
    Case(base.where_numpy, np.where, [M > 0]),
    Case(base.assign, lambda x, y: np.broadcast_to(y, x.shape), [M, normal(5)]),
    row(base.min_max, lambda: np.int8(-128), dtype="int8", which="min"),
    row(base.min_max, lambda: np.float16(65504), dtype="float16", which="max"),
    Case(base.rank, np.ndim, [X]),
    Case(base.size, np.size, [X]),
    Case(base.size_at, np.size, [X], {"axis": -1}),
    Case(base.is_numeric_tensor, lambda x: True, [X]),
    Case(lambda a, b: base.flatten([a, b], "F"), lambda a, b: np.r_[a.T.flat, b.T.flat], [X, M],
         label="flatten"),
    row(base.dot, lambda x, y: x @ y, X, normal(6), axis=-1),
    Case(base.dot, np.vdot, [M, normal(4, 5, seed=1)]),
    row(base.mmul, lambda x, y: (x.mT @ y).mT, X, M, transpose_x=True, transpose_z=True),
    Case(lambda a, b: base.batch_mmul([a, b], [a, b], transpose_b=True),
         lambda a, b: [a @ a.T, b @ b.T], [M, normal(2, 3)], label="batch_mmul"),
    row(base.tensor_mmul, lambda x, y: np.einsum("ijk,jl->lki", x, y), X, M,
        axes_x=1, axes_y=-1, transpose_y=True, transpose_z=True),
    row(base.match_condition, lambda x: x > 0, M, condition=is_positive),
    row(base.match_condition_count, lambda x: (x > 0).sum(0), M, condition=is_positive, axis=0),
    row(base.replace_where, lambda x, y: np.where(x > 0, y, x), M, normal(5),
        condition=is_positive),
    row(base.assert_that, lambda x, holds: x, M, np.array([True, True])),
]  # fmt: skip
