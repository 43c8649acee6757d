import numpy as np
import scipy.special
import scipy.stats
from scipy.spatial import distance

from samediff.ops import math
from tests.ops.cases.base import is_positive, row
from tests.ops.table import Case, integers, normal, positive

X, M = normal(3, 4, 6), normal(4, 5)
N, P = normal(4, 5, seed=1), positive(4, 5)
INTS, LABELS = integers(-1, 2, 4, 5), integers(0, 3, 2, 12)
MASK = np.bool_([[0, 1, 0, 1], [0, 0, 0, 0], [1, 0, 0, 0]])
DISTANCES = {
    math.euclidean_distance: distance.euclidean,
    math.manhattan_distance: distance.cityblock,
    math.cosine_distance: distance.cosine,
    math.cosine_similarity: lambda u, v: 1 - distance.cosine(u, v),
    math.jaccard_distance: lambda u, v: 1 - np.minimum(u, v).sum() / np.maximum(u, v).sum(),
}


def with_diagonal(x, diagonal):
    x, places = x.copy(), np.arange(diagonal.shape[-1])
    x[..., places, places] = diagonal
    return x


def by_row(function):
    return lambda x, y: np.array([function(u, y) for u in x])


def rational_tanh(x):
    y = 2 * x / 3
    return 1.7159 * np.sign(y) * (1 - 1 / (1 + abs(y) + y**2 + 1.41645 * y**4))


def entropy(x):
    return scipy.special.entr(x).sum(1)


def confusion(labels, predictions, weights):
    return np.histogram2d(labels, predictions, [range(4)] * 2, weights=weights)[0]


def on_list(op, reference, *inputs, **keywords):
    def call(*arrays, **keywords):
        return op(arrays, **keywords)

    return Case(call, reference, inputs, keywords, label=op.__name__)


def merged(function):
    return lambda *arrays: function(np.broadcast_arrays(*arrays), axis=0)


def sharded(mode):
    return lambda a, b, i: math.embedding_lookup([a, b], i, mode)


CASES = [
    row(math.eye, lambda: np.float32([np.eye(2, 3)] * 4), rows=2, columns=3, batch_shape=4),
    Case(math.diag, np.diag, [normal(4)]),
    Case(math.diag, lambda x: np.diag(x.ravel()).reshape(2, 3, 2, 3), [normal(2, 3)]),
    Case(math.diag_part, lambda x: np.einsum("ijij->ij", x), [normal(2, 3, 2, 3)]),
    Case(math.set_diag, with_diagonal, [X, normal(3, 4)]),
    Case(math.set_diag, with_diagonal, [normal(5, 2), normal(2)]),
    Case(math.trace, np.linalg.trace, [X]),
    Case(math.cross, np.cross, [normal(4, 3), normal(3)]),
    Case(math.cube, lambda x: x * x * x, [M]),
    Case(math.rsqrt, lambda x: x**-0.5, [P]),
    Case(math.rsub, lambda x, y: y - x, [M, normal(5)]),
    Case(math.rdiv, lambda x, y: y / x, [P, normal(5)]),
    Case(math.squared_difference, lambda x, y: np.square(x - y), [M, normal(5)]),
    Case(math.log, np.log, [P]),
    Case(math.log, lambda x, base: np.emath.logn(base, x), [P, 1 + positive(5)]),
    Case(math.round, np.round, [3 * M]),
    row(math.step, lambda x: np.heaviside(x - 0.5, 0), M, cutoff=0.5),
    Case(math.rectified_tanh, lambda x: np.maximum(np.tanh(x), 0), [M]),
    Case(math.rational_tanh, rational_tanh, [2 * M]),
    row(math.amin, lambda x: abs(x).min(1), X, axis=1),
    row(math.amean, lambda x: abs(x).mean(1), X, axis=1),
    row(math.clip_by_avg_norm, lambda x: 2 * x / np.linalg.norm(x), M, clip_value=0.1),
    *(row(op, by_row(f), P, positive(5), axis=1) for op, f in DISTANCES.items()),
    row(math.hamming_distance, by_row(distance.hamming), INTS, integers(-1, 2, 5), axis=1),
    row(math.moments, lambda x: (x.mean(1), x.var(1)), X, axis=1),
    Case(lambda x: math.normalize_moments(4, (x - 1).sum(0), ((x - 1) ** 2).sum(0), shift=1),
         lambda x: (x.mean(0), x.var(0)), [M], label="normalize_moments"),
    Case(math.standardize, scipy.stats.zscore, [X], {"axis": 1}),
    row(math.entropy, entropy, P, axis=1),
    row(math.log_entropy, lambda x: np.log(entropy(x)), P / 4, axis=1),
    row(math.shannon_entropy, lambda x: -(x * np.log2(x)).sum(), P),
    Case(math.count_non_zero, np.count_nonzero, [INTS], {"axis": 0}),
    Case(math.count_zero, lambda x: x.size - np.count_nonzero(x), [INTS]),
    Case(math.zero_fraction, lambda x: 1 - np.count_nonzero(x) / x.size, [INTS]),
    Case(math.confusion_matrix, confusion, [*LABELS, normal(12)]),
    row(math.confusion_matrix, lambda *_: np.int32([[0, 2, 0], [0, 1, 0], [0, 0, 0]]),
        np.array([0, 1, 0]), np.array([1, 1, 1]), num_classes=3),
    *(Case(op, f, [INTS, integers(-1, 2, 5)]) for op, f in
      [(math.and_, np.logical_and), (math.or_, np.logical_or), (math.xor, np.logical_xor)]),
    row(math.is_max, lambda x: np.eye(5, dtype=bool)[x.argmax(1)], M, axis=1),
    *(Case(op, lambda x, want=want: want, [np.array(x)]) for op, x, want in [
        (math.is_non_decreasing, [[1, 2], [2, 3]], True),
        (math.is_non_decreasing, [[1, 3], [2, 3]], False),
        (math.is_strictly_increasing, [[1, 2], [3, 4]], True),
        (math.is_strictly_increasing, [[1, 2], [2, 3]], False),
    ]),
    row(math.iamax, lambda x: abs(x).argmax(1), M, axis=1),
    Case(math.iamin, lambda x: abs(x).argmin(), [M]),
    row(math.first_index, lambda x: np.array([1, -1, 0]), MASK, condition=is_positive, axis=1),
    row(math.last_index, lambda x: np.array([3, -1, 0]), MASK, condition=is_positive, axis=1),
    row(math.last_index, lambda x: 8, MASK, condition=is_positive),
    Case(math.list_diff, lambda x, y: (x[~np.isin(x, y)], np.flatnonzero(~np.isin(x, y))),
         [integers(0, 9, 15), integers(0, 9, 5)]),
    on_list(math.merge_add, merged(np.sum), M, N, normal(5)),
    on_list(math.merge_avg, merged(np.mean), M, N, normal(5)),
    on_list(math.merge_max, merged(np.max), M, N, normal(5)),
    on_list(math.merge_max_index, lambda x, y: np.int32(y > x), M, N),
    on_list(math.meshgrid, np.meshgrid, normal(2), normal(3), normal(4)),
    on_list(math.meshgrid, np.meshgrid, normal(2), normal(3), indexing="ij"),
    Case(math.embedding_lookup, lambda x, i: x[i], [X, LABELS]),
    Case(sharded("mod"), lambda a, b, i: np.stack([b[1], a[0], a[2], b[0]]),
         [normal(3, 2), normal(2, 2), np.array([3, 0, 4, 1])], label="shards by mod"),
    Case(sharded("div"), lambda a, b, i: np.stack([b[0], a[0], b[1], a[1]]),
         [normal(3, 2), normal(2, 2), np.array([3, 0, 4, 1])], label="shards by div"),
]  # fmt: skip
