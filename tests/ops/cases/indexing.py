import numpy as np

from samediff.ops import base
from tests.ops.table import Case, integers, normal, same

X = normal(4, 5, 6)
I, J = integers(-4, 4, 7), integers(-5, 5, 2, 1)  # noqa: E741
s = np.s_

CONSTANT_INDICES = [
    *(s[1], s[-1, 2], s[1:], s[:-1, 1:-1], s[::2, ::-1], s[..., 4:0:-3], s[-3:, :99], s[3:1]),
    *(s[None, 1, ..., None], s[[0, 0, 3]], s[:, [1, 1], [0, -1]], s[[1, 2], :, [3, 4]]),
    *(s[1, :, [0, 2]], s[:, np.array([True, False, True, True, False])], s[True], s[[]]),
]
UPDATES = [s[1], s[1:3, ::2], s[[0, 2, 0]], s[:, [1, 1, 4], [0, 0, -1]], s[..., 2], s[[1, 2], :, 3]]


def getitem(x, index):
    return x[index]


def updated(mode):
    def op(x, value, index):
        return getattr(x.at[index], mode)(value)

    def reference(x, value, index):
        x = x.copy()
        if mode == "set":
            x[index] = value
        else:
            {"add": np.add, "max": np.maximum, "min": np.minimum}[mode].at(x, index, value)
        return x

    return [
        Case(op, reference, [X, normal(*X[index].shape, seed=1)], {"index": index}, label=mode)
        for index in (UPDATES if mode in ("set", "add") else UPDATES[2:4])
    ]


CASES = [
    *(same(getitem, X, index=index) for index in CONSTANT_INDICES),
    same(lambda x, i: x[i], X, I, label="x[i]"),
    same(lambda x, i, j: x[i, j], X, I, J, label="x[i,j]"),
    same(lambda x, i: x[:, i], X, integers(0, 5), label="x[:,i]"),
    same(lambda x, i: x[i : i + 2], X, np.array(1), label="x[i:i+2]"),
    same(lambda x: x[x > 0], X, label="x[mask]"),
    same(lambda x: x[:, x[0, :, 0] > 0] ** 2, X, label="x[:,mask]"),
    same(lambda x: x[x > 0] * x[x == x.max()], X, label="broadcast by data"),
    same(lambda x: np.nonzero(x > 0), X, label="nonzero"),
    same(np.take, X, I, axis=1),
    same(np.take, X, 50 * I, mode="wrap"),
    same(np.take_along_axis, X, integers(-5, 5, 4, 2, 6), axis=1),
    Case(base.gather, np.take, [X, J], {"axis": -1}),
    Case(lambda x: x.at[x > 0].set(0), lambda x: np.minimum(x, 0), [X], label="set mask"),
    *(case for mode in ("set", "add", "max", "min") for case in updated(mode)),
]
