import numpy as np

from samediff.ops import base
from tests.ops.cases.base import row
from tests.ops.table import Case, integers, normal, positive

X, DATA = normal(4, 3), normal(6, 3)
ROWS, PLACES = np.array([[2, 0, -2], [3, 2, 0]]), np.array([[1, 2], [3, -1], [1, 2]])
SORTED, UNSORTED = np.array([0, 0, 0, 2, 3, 3]), np.array([3, 0, 3, 2, 0, 3])
HIGHEST = np.iinfo("int16").max
WITH_ZEROS = np.array([[0, 0, 2], [3, 0, 5], [2, 7, 0], [0, 1, 2], [0, 3, 4], [0, 2, 5.0]])


def replace(old, new):
    return new


def scattered(combine, place=int):
    def reference(x, indices, updates):
        x = x.copy()
        for i in np.ndindex(indices.shape[: None if place is int else -1]):
            x[place(indices[i])] = combine(x[place(indices[i])], updates[i])
        return x

    return reference


def by_segment(reduce, empty):
    def reference(data, ids, num_segments=None):
        groups = [data[ids == k] for k in range(num_segments or ids.max() + 1)]
        return np.stack([reduce(x, 0) if len(x) else np.full_like(data[0], empty) for x in groups])

    return reference


def over_root_of_count(x, axis):
    return x.sum(axis) / len(x) ** 0.5


def reversed_prefixes(x, lengths):
    return np.stack([np.r_[x[:n, b][::-1], x[n:, b]] for b, n in enumerate(lengths)], axis=1)


SCATTERS = {
    base.scatter_update: replace,
    base.scatter_add: np.add,
    base.scatter_sub: np.subtract,
    base.scatter_mul: np.multiply,
    base.scatter_div: np.divide,
    base.scatter_max: np.maximum,
    base.scatter_min: np.minimum,
}
SCATTERS_ND = {
    base.scatter_nd_update: replace,
    base.scatter_nd_add: np.add,
    base.scatter_nd_sub: np.subtract,
}
SEGMENTS = {
    base.segment_sum: by_segment(np.sum, 0),
    base.segment_mean: by_segment(np.mean, 0),
    base.segment_prod: by_segment(np.prod, 1),
    base.segment_max: by_segment(np.max, 0),
    base.segment_min: by_segment(np.min, 0),
}
UNSORTED_SEGMENTS = {
    base.unsorted_segment_sum: by_segment(np.sum, 0),
    base.unsorted_segment_mean: by_segment(np.mean, 0),
    base.unsorted_segment_sqrt_n: by_segment(over_root_of_count, 0),
    base.unsorted_segment_prod: by_segment(np.prod, 1),
}
FIVE = {"num_segments": 5}

CASES = [
    *(Case(op, scattered(f), [X, ROWS, positive(2, 3, 3)]) for op, f in SCATTERS.items()),
    *(Case(op, scattered(f, tuple), [normal(4, 3, 2), PLACES, normal(3, 2)], open_sizes=False)
      for op, f in SCATTERS_ND.items()),
    Case(base.scatter_mul, scattered(np.multiply), [WITH_ZEROS[:4], UNSORTED, WITH_ZEROS], order=3),
    *(Case(op, f, [DATA, SORTED]) for op, f in SEGMENTS.items()),
    *(Case(op, f, [DATA, UNSORTED], FIVE) for op, f in UNSORTED_SEGMENTS.items()),
    Case(base.unsorted_segment_max, by_segment(np.max, 0), [DATA, UNSORTED % 2],
         {"num_segments": 2}),
    Case(base.unsorted_segment_min, by_segment(np.min, HIGHEST),
         [integers(-9, 9, 6, dtype="int16"), UNSORTED], FIVE),
    Case(base.gather_nd, lambda x, i: x[i[:, 0], i[:, 1]], [normal(4, 3, 2), PLACES],
         open_sizes=False),
    row(base.sparse_to_dense, lambda *_: np.array([[0, 0, 5], [6, 0, 0]]),
        np.array([[0, 2], [1, 0]]), shape=(2, 3), values=[5, 6]),
    Case(lambda i, v: base.sparse_to_dense(i, 3, v, 9), lambda i, v: np.insert(v[::-1], 1, 9),
         [np.array([2, 0]), normal(2)], label="sparse_to_dense"),
    row(base.dynamic_partition, lambda x, p: [x[p == k] for k in range(4)], DATA, UNSORTED,
        num_partitions=4),
    Case(lambda i, j, a, b: base.dynamic_stitch([i, j], [a, b]),
         lambda i, j, a, b: np.stack([a[1], b, 0 * b, a[2]]),
         [np.array([1, 0, 3]), np.array(1), normal(3, 2), normal(2)], label="dynamic_stitch"),
    Case(base.invert_permutation, np.argsort, [np.array([2, 4, 3, 0, 1])]),
    row(base.reverse_sequence, reversed_prefixes, X, np.array([4, 0, 2]), seq_axis=0, batch_axis=1),
]  # fmt: skip
