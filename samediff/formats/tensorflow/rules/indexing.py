"""Gathers, scatters and partitions."""

from collections.abc import Callable, Sequence

from samediff.formats.importing.guard import few
from samediff.formats.importing.idioms import per_channel
from samediff.formats.importing.known import number, sizes
from samediff.formats.tensorflow.rules.table import RULES
from samediff.graph.dtypes import INT64
from samediff.graph.shapes import normalize_axis
from samediff.graph.variable import SDVariable
from samediff.ops import base
from samediff.ops.numpy_api.searching import unravel_index

RULES.direct(
    {
        "ScatterNdNonAliasingAdd": base.scatter_nd_add,
        "TensorScatterAdd": base.scatter_nd_add,
        "TensorScatterSub": base.scatter_nd_sub,
        "TensorScatterUpdate": base.scatter_nd_update,
    }
)


@RULES("Gather", "GatherV2", op=base.gather)
def _gather(
    x: SDVariable, indices: SDVariable, axis: SDVariable | None = None, *, batch_dims: int = 0
) -> SDVariable:
    along = 0 if axis is None else number(axis)
    if not batch_dims:
        return base.gather(x, indices, along)
    shared = batch_dims + indices.ndim if batch_dims < 0 else batch_dims
    along, rank = normalize_axis(along, x.ndim), indices.ndim
    examples = [per_channel(base.range(indices.sizes[i]), indices, i) for i in range(shared)]
    taken = base.moveaxis(x, along, shared)[(*examples, indices)]
    # The axes between the shared ones and `along` belong before those of the indices.
    return base.moveaxis(taken, range(rank, rank + along - shared), range(shared, along))


@RULES("GatherNd", op=base.gather_nd)
def _gather_nd(x: SDVariable, indices: SDVariable) -> SDVariable:
    if indices.type.sizes and indices.sizes[-1] == 0:
        return base.broadcast_to(x, indices.sizes[:-1] + x.sizes)
    return base.gather_nd(x, indices)


@RULES("ScatterNd")
def _scatter_nd(indices: SDVariable, updates: SDVariable, shape: SDVariable) -> SDVariable:
    return base.scatter_nd_add(base.zeros(sizes(shape), updates.dtype), indices, updates)


def _scatter_extreme(mode: str) -> Callable[..., SDVariable]:
    def rule(x: SDVariable, indices: SDVariable, updates: SDVariable) -> SDVariable:
        combined: SDVariable = getattr(x.at[base.unstack(indices, -1)], mode)(updates)
        return combined

    return rule


RULES("TensorScatterMax")(_scatter_extreme("max"))
RULES("TensorScatterMin")(_scatter_extreme("min"))


@RULES("SparseToDense", op=base.sparse_to_dense)
def _sparse_to_dense(
    indices: SDVariable, shape: SDVariable, values: SDVariable, default: SDVariable
) -> SDVariable:
    values = base.broadcast_to(values, indices.sizes[:1] or (1,))
    return base.sparse_to_dense(indices, sizes(shape), values, default)


@RULES("SparseTensorDenseAdd")
def _sparse_add(
    indices: SDVariable, values: SDVariable, shape: SDVariable, dense: SDVariable
) -> SDVariable:
    return base.scatter_nd_add(dense, indices, values)


@RULES("DynamicPartition", op=base.dynamic_partition)
def _partition(x: SDVariable, labels: SDVariable, *, num_partitions: int) -> Sequence[SDVariable]:
    return base.dynamic_partition(x, labels, few(num_partitions))


@RULES("DynamicStitch", "ParallelDynamicStitch", op=base.dynamic_stitch)
def _stitch(*inputs: SDVariable) -> SDVariable:
    half = len(inputs) // 2
    return base.dynamic_stitch(inputs[:half], inputs[half:])


@RULES("Where", op=base.nonzero)
def _where(x: SDVariable) -> SDVariable:
    if not x.ndim:
        return base.zeros((base.size(base.nonzero(x.ravel())[0]), 0), INT64)
    return base.stack(base.nonzero(x), 1)


@RULES("InvertPermutation", op=base.invert_permutation)
def _invert_permutation(x: SDVariable) -> SDVariable:
    return base.invert_permutation(x).astype(x.dtype)


@RULES("UnravelIndex", op=unravel_index)
def _unravel_index(flat: SDVariable, shape: SDVariable) -> SDVariable:
    return base.stack(unravel_index(flat, sizes(shape))).astype(flat.dtype)
