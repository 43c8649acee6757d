import numpy as np

from samediff.ops import base
from samediff.ops.primitives.movement import Windows
from tests.ops.table import Case, integers, normal, same

X, M = normal(2, 3, 5), normal(4, 19)
MODES = ["constant", "edge", "wrap", "reflect", "symmetric"]


def windows(x):
    return Windows(axes=(1,), window=(3,), steps=(2,), dilations=(2,))(x)


CASES = [
    *(same(np.reshape, X, shape=s) for s in [(6, 5), (-1,), (5, 1, 6), (2, 15), (3, -1)]),
    same(lambda x: np.reshape(x, (5, 6), order="F"), X, label="reshape"),
    same(lambda x: (2 * x.T).reshape(15, 2), X, label="reshape"),
    same(np.ravel, X),
    same(np.copy, X),
    same(np.transpose, X),
    same(np.transpose, X, axes=(1, -1, 0)),
    same(np.swapaxes, X, axis1=0, axis2=-1),
    same(np.moveaxis, X, source=0, destination=2),
    same(np.expand_dims, X, axis=(0, -1)),
    same(np.squeeze, normal(1, 3, 1)),
    same(np.broadcast_to, normal(3, 1), shape=(2, 3, 4)),
    same(lambda a, b: np.concatenate([a, b, a], axis=1), M, normal(4, 2), label="concatenate"),
    same(lambda a, b: np.concatenate([a, b], axis=None), M, X, label="concatenate"),
    same(lambda a: np.stack([a, a * a, -a, a, a], axis=-1), M, label="stack"),
    same(np.flip, X, axis=(0, 2)),
    same(np.roll, M, shift=(1, -3), axis=(0, 1)),
    same(np.roll, X, shift=37),
    *(same(np.pad, normal(3, 4), pad_width=((1, 2), (5, 0)), mode=mode) for mode in MODES),
    same(np.pad, M, pad_width=2, constant_values=1.5),
    same(np.pad, M, pad_width=(1, 2), constant_values=((1, 2), (3, 4))),
    same(np.tril, X, k=1),
    same(np.triu, M, k=-1),
    same(np.zeros_like, X),
    same(np.ones_like, integers(0, 3, 2)),
    same(np.full_like, X, fill_value=2.5),
    Case(base.shape, lambda x: np.array(x.shape), [X]),
    Case(lambda x: x * x.sizes[0], lambda x: x * len(x), [X], label="size_value"),
    Case(lambda x: base.fill((2, 3), x), lambda x: np.full((2, 3), x), [normal()], label="fill"),
    Case(base.zeros, np.zeros, keywords={"shape": (2, 3), "dtype": "int8"}),
    Case(base.ones, np.ones, keywords={"shape": 3, "dtype": "float32"}),
    Case(windows, lambda x: np.lib.stride_tricks.sliding_window_view(x, 5, 1)[:, ::2, ::2], [M]),
]
