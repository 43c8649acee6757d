"""Reading and writing at computed places. Each op that writes gives a changed copy.

`scatter_*(x, indices, updates)` combine `updates[i]` into row `indices[i]` of `x`, in order, so
repeated indices accumulate. In the `_nd` ops, the last axis of `indices` names a place on as many
leading axes. Indices are checked, and negative ones count from the end.
"""

from collections.abc import Callable, Sequence

from samediff.errors import ArgumentError, OutOfRangeError, ShapeError
from samediff.graph.composite import Floating, composite
from samediff.graph.dtypes import INT64
from samediff.graph.shapes import normalize_axes, require_equal, require_rank, require_same_shape
from samediff.graph.sizes import Dim
from samediff.graph.variable import SDVariable, ShapeLike, as_variable
from samediff.ops.base.indexing import as_int64, checked_indices, positions
from samediff.ops.base.shaping import concat, in_common_dtype, moveaxis, ravel
from samediff.ops.base.sorting import argsort
from samediff.ops.base.splitting import part_count
from samediff.ops.base.updating import storable_in, update
from samediff.ops.primitives.arithmetic import divide, multiply, where
from samediff.ops.primitives.control import loop
from samediff.ops.primitives.indexing import Gather, Scatter, checked, iota
from samediff.ops.primitives.movement import broadcast, filled, reshaped
from samediff.ops.primitives.reduction import shifted
from samediff.ops.sizes import as_shape, revealed_size, size_value

__all__ = [
    "dynamic_partition", "dynamic_stitch", "gather_nd", "invert_permutation", "reverse_sequence",
    "scatter_add", "scatter_div", "scatter_max", "scatter_min", "scatter_mul", "scatter_nd_add",
    "scatter_nd_sub", "scatter_nd_update", "scatter_sub", "scatter_update", "sparse_to_dense",
]  # fmt: skip


def _update_rows(x: SDVariable, indices: SDVariable, updates: SDVariable, mode: str) -> SDVariable:
    places, updates = _rows_and_updates(x, indices, updates)
    return Scatter(mode=mode).apply(x, updates, places)[0]  # type: ignore[arg-type]


def _rows_and_updates(
    x: SDVariable, indices: SDVariable, updates: SDVariable
) -> tuple[SDVariable, SDVariable]:
    """A vector of places that are in range, and one row of updates for each."""
    if not x.ndim:
        raise ShapeError("a scalar has no rows")
    updates = broadcast(storable_in(x.dtype, updates), indices.sizes + x.sizes[1:])
    places = checked_indices(indices, x.sizes[0], 0)
    return ravel(places), reshaped(updates, (indices.size, *x.sizes[1:]))


@composite
def scatter_update(x: SDVariable, indices: SDVariable, updates: SDVariable) -> SDVariable:
    """`x` with row `indices[i]` replaced by `updates[i]`. Of several for one row the last stays."""
    return _update_rows(x, indices, updates, "set")


@composite
def scatter_add(x: SDVariable, indices: SDVariable, updates: SDVariable) -> SDVariable:
    """`x` with `updates[i]` added to row `indices[i]`. Repeated indices accumulate."""
    return _update_rows(x, indices, updates, "add")


@composite
def scatter_sub(x: SDVariable, indices: SDVariable, updates: SDVariable) -> SDVariable:
    """`x` with `updates[i]` subtracted from row `indices[i]`."""
    return scatter_add(x, indices, -storable_in(x.dtype, updates))


@composite
def scatter_max(x: SDVariable, indices: SDVariable, updates: SDVariable) -> SDVariable:
    """`x` with row `indices[i]` raised to at least `updates[i]`. Ties share the gradient."""
    return _update_rows(x, indices, updates, "maximum")


@composite
def scatter_min(x: SDVariable, indices: SDVariable, updates: SDVariable) -> SDVariable:
    """`x` with row `indices[i]` lowered to at most `updates[i]`. Ties share the gradient."""
    return _update_rows(x, indices, updates, "minimum")


@composite
def scatter_mul(x: SDVariable, indices: SDVariable, updates: SDVariable) -> SDVariable:
    """`x` with row `indices[i]` multiplied by `updates[i]`. Gradients are exact at zeros too."""
    return _fold_rows(multiply, x, indices, updates)


@composite
def scatter_div(x: Floating, indices: SDVariable, updates: SDVariable) -> SDVariable:
    """`x` with row `indices[i]` divided by `updates[i]`. Integers become float64."""
    return _fold_rows(divide, x, indices, updates)


def _fold_rows(
    combine: Callable[[SDVariable, SDVariable], SDVariable],
    x: SDVariable,
    indices: SDVariable,
    updates: SDVariable,
) -> SDVariable:
    """Apply the updates one at a time, sorted by place, so that the loop carries a single row.

    Its gradient never divides by a factor, as one derived from the whole product would have to.
    """
    places, updates = _rows_and_updates(x, indices, updates)
    order = argsort(places)
    places, updates = Gather()(places, order), Gather()(updates, order)
    is_first, originals = places != shifted(places, 0, -1), Gather()(x, places)

    def step(i: SDVariable, row: SDVariable) -> list[SDVariable]:
        row = where(Gather()(is_first, i), Gather()(originals, i), row)
        return [combine(row, Gather()(updates, i))] * 2

    (running,) = loop(step, [filled(0, x.sizes[1:], x.dtype)], indices.size).stacks
    return Scatter(mode="set").apply(x, running, places)[0]


def _coordinates(indices: SDVariable) -> tuple[SDVariable, ...]:
    """One array of indices for each leading axis."""
    if not indices.ndim or indices.sizes[-1] == 0:
        raise ShapeError("the last axis of indices must hold the coordinates of a place")
    indices = as_int64(indices, "indices")
    return tuple(indices[..., axis] for axis in range(indices.sizes[-1]))


@composite
def gather_nd(x: SDVariable, indices: SDVariable) -> SDVariable:
    """The slices of `x` at the places `indices` (..., k), with shape (..., *x.shape[k:])."""
    return x[_coordinates(indices)]


@composite
def scatter_nd_update(x: SDVariable, indices: SDVariable, updates: SDVariable) -> SDVariable:
    """`x` with the slices at the places `indices` (..., k) set to `updates` (..., *x.shape[k:])."""
    return update(x, _coordinates(indices), updates, "set")


@composite
def scatter_nd_add(x: SDVariable, indices: SDVariable, updates: SDVariable) -> SDVariable:
    """`x` with `updates` (..., *x.shape[k:]) added at the places `indices` (..., k)."""
    return update(x, _coordinates(indices), updates, "add")


@composite
def scatter_nd_sub(x: SDVariable, indices: SDVariable, updates: SDVariable) -> SDVariable:
    """`x` with `updates` (..., *x.shape[k:]) subtracted at the places `indices` (..., k)."""
    return scatter_nd_add(x, indices, -storable_in(x.dtype, updates))


@composite
def sparse_to_dense(
    indices: SDVariable,
    shape: ShapeLike,
    values: SDVariable,
    default_value: SDVariable | None = None,
) -> SDVariable:
    """An array of `shape` with `values` (n,) at `indices` (n, rank), and `default_value` or 0.

    For a vector, `indices` may also have shape (n,).
    """
    sizes = as_shape(shape)
    places = indices if indices.ndim > 1 else reshaped(indices, (indices.size, 1))
    require_equal(places.sizes[-1], len(sizes), "indices have {0} coordinates for {1} axes")
    places = reshaped(places, (*places.sizes[:-1], len(sizes)))
    default = as_variable(False if default_value is None else default_value)
    values, default = in_common_dtype(values, default)
    return scatter_nd_update(broadcast(default, sizes), places, values)


def rows_by_label(x: SDVariable, labels: SDVariable, role: str) -> tuple[SDVariable, SDVariable]:
    """Both with one first axis in place of those of `labels`, which `x` must start with."""
    leading = x.sizes[: labels.ndim]
    require_same_shape(labels.sizes, leading, role, "the leading axes of the data")
    rows = reshaped(x, (labels.size, *x.sizes[labels.ndim :]))
    return rows, ravel(as_int64(labels, role))


def rows_needed(places: SDVariable) -> Dim:
    """The size of the shortest axis that has all of `places`."""
    return revealed_size(places.max(initial=-1) + 1)


@composite
def dynamic_partition(
    x: SDVariable, partitions: SDVariable, num_partitions: int
) -> tuple[SDVariable, ...]:
    """`x[partitions == k]` for each k below `num_partitions`."""
    if part_count(num_partitions) < 1:
        raise ArgumentError(f"there must be at least one partition, not {num_partitions}")
    rows, labels = rows_by_label(x, partitions, "partitions")
    labels = checked_indices(labels, num_partitions, 0, wrap=False)
    return tuple(rows[labels == k] for k in range(num_partitions))


@composite
def dynamic_stitch(indices: Sequence[SDVariable], arrays: Sequence[SDVariable]) -> SDVariable:
    """The array whose row `indices[k][i]` is `arrays[k][i]`: the inverse of `dynamic_partition`.

    Of several for one row the last stays, and a row that no index names is zero.
    """
    if len(indices) != len(arrays):
        raise ArgumentError(f"there are {len(indices)} sets of indices for {len(arrays)} arrays")
    parts = [rows_by_label(x, places, "indices") for x, places in zip(arrays, indices)]
    rows, places = (concat([part[i] for part in parts]) for i in (0, 1))
    count = rows_needed(places)
    places = checked_indices(places, count, 0, wrap=False)
    empty = filled(0, (count, *rows.sizes[1:]), rows.dtype)
    return Scatter(mode="set").apply(empty, rows, places)[0]


@composite
def invert_permutation(x: SDVariable) -> SDVariable:
    """The vector y with `y[x[i]] == i`, for a vector that holds each of 0, ..., n - 1 once."""
    require_rank(x.sizes, 1, "a permutation")
    places = checked_indices(x, x.size, 0, wrap=False)
    inverse = Scatter(mode="set")(filled(-1, x.sizes, INT64), iota(x.size), places)
    complete = (inverse >= 0).all()
    return checked(inverse, complete, ArgumentError, "an index occurs twice").astype(x.dtype)


@composite
def reverse_sequence(
    x: SDVariable, lengths: SDVariable, seq_axis: int = -1, batch_axis: int = 0
) -> SDVariable:
    """`x` with the first `lengths[b]` steps along `seq_axis` reversed, for each example b."""
    axes = normalize_axes((batch_axis, seq_axis), x.ndim)
    sequences = moveaxis(x, axes, (0, 1))
    batch, steps = sequences.sizes[:2]
    require_same_shape(lengths.sizes, (batch,), "lengths", "the batch")
    lengths, limit = as_int64(lengths, "lengths"), size_value(steps)
    fit = ((lengths >= 0) & (lengths <= limit)).all()
    ends = checked(lengths, fit, OutOfRangeError, "lengths must be from 0 to {0}", limit)[:, None]
    step = iota(steps)
    sources = where(step < ends, ends - 1 - step, step)
    return moveaxis(Gather()(sequences, positions((batch, steps), 0), sources), (0, 1), axes)
