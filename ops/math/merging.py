"""Ops on several arrays at once. The `merge_*` ops broadcast theirs together."""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from typing import Literal

from numpy.typing import DTypeLike

from samediff.errors import ArgumentError, one_of
from samediff.graph.composite import Floating, composite
from samediff.graph.dtypes import widened
from samediff.graph.shapes import broadcast_shapes, replace_axis, require_equal
from samediff.graph.sizes import ceil_divide
from samediff.graph.variable import Operand, SDVariable, as_variable
from samediff.ops.base.indexing import checked_indices
from samediff.ops.base.shaping import as_type, concat, in_common_dtype, stack
from samediff.ops.primitives.arithmetic import add
from samediff.ops.primitives.indexing import Gather
from samediff.ops.primitives.movement import broadcast, reshaped

__all__ = [
    "embedding_lookup", "merge_add", "merge_avg", "merge_max", "merge_max_index", "meshgrid",
]  # fmt: skip

PartitionMode = Literal["mod", "div"]


def _aligned(arrays: Sequence[SDVariable]) -> list[SDVariable]:
    if not arrays:
        raise ArgumentError("there must be at least one array")
    shape = broadcast_shapes(*(x.sizes for x in arrays))
    return [broadcast(x, shape) for x in in_common_dtype(*arrays)]


@composite
def merge_add(arrays: Sequence[SDVariable]) -> SDVariable:
    """The sum of the arrays, with their broadcast shape."""
    parts = _aligned(arrays)
    total: SDVariable = reduce(add, [as_type(x, widened(x.dtype)) for x in parts])
    return as_type(total, parts[0].dtype)


@composite
def merge_avg(arrays: Sequence[Floating]) -> SDVariable:
    """The mean of the arrays, with their broadcast shape."""
    return merge_add(arrays) / len(arrays)


@composite
def merge_max(arrays: Sequence[SDVariable]) -> SDVariable:
    """The largest of the arrays at each position. All that tie share the gradient equally."""
    return stack(_aligned(arrays)).max(0)


@composite
def merge_max_index(arrays: Sequence[SDVariable], dtype: DTypeLike = "int32") -> SDVariable:
    """Which of the arrays is the first to be largest at each position of their broadcast shape."""
    return stack(_aligned(arrays)).argmax(0).astype(dtype)


@composite
def meshgrid(
    arrays: Sequence[SDVariable], indexing: Literal["xy", "ij"] = "xy"
) -> tuple[SDVariable, ...]:
    """Each vector spread over the grid of all: (m,), (n,), ... give arrays of shape (m, n, ...).

    The Cartesian `indexing`, "xy", exchanges the first two axes, which gives (n, m, ...).
    """
    one_of(indexing, ("xy", "ij"), "indexing")
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    shape = [arrays[axis].size for axis in axes]
    return tuple(
        broadcast(reshaped(x, replace_axis((1,) * len(axes), axis, x.size)), shape)
        for x, axis in zip(arrays, axes)
    )


def embedding_lookup(
    table: Operand | Sequence[SDVariable],
    indices: Operand,
    partition_mode: PartitionMode = "mod",
    *,
    name: str | None = None,
) -> SDVariable:
    """The rows `indices` (...) of `table` (rows, *features), with shape (..., *features).

    The table may be a list of variables, its shards. With "mod" the rows were dealt out to them in
    turn, and with "div" each holds a run of rows.
    """
    sharded = isinstance(table, list | tuple) and any(isinstance(x, SDVariable) for x in table)
    return _embedding_lookup(table if sharded else [table], indices, partition_mode, name=name)


@composite
def _embedding_lookup(
    shards: Sequence[SDVariable], indices: SDVariable, partition_mode: PartitionMode
) -> SDVariable:
    one_of(partition_mode, ("mod", "div"), "partition_mode")
    table, count = concat(shards), len(shards)
    places = checked_indices(indices, table.sizes[0], 0, wrap=False)
    if partition_mode == "mod" and count > 1:
        sizes = [ceil_divide(table.sizes[0] - k, count) for k in range(count)]
        for k, (shard, size) in enumerate(zip(shards, sizes)):
            require_equal(shard.sizes[0], size, f"shard {k} has {{0}} rows, but is dealt {{1}}")
        starts = as_variable(list(accumulate(sizes, initial=0)))
        places = Gather()(starts, places % count) + places // count
    return Gather().apply(table, places)[0]
