"""Shapes, new arrays, and ops that rearrange elements."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from samediff.errors import UnsupportedError, one_of
from samediff.formats.importing.guard import few
from samediff.formats.importing.idioms import in_dtype, shape_for
from samediff.formats.importing.known import known_elements, number, numbers, size, sizes
from samediff.formats.tensorflow.rules.table import RULES
from samediff.graph.dtypes import INT32, INT64, DataType, is_integer
from samediff.graph.shapes import normalize_axis
from samediff.graph.sizes import Dim, product
from samediff.graph.variable import SDVariable, constant
from samediff.ops import base, cnn, math

RULES.direct({"OnesLike": base.ones_like, "ZerosLike": base.zeros_like})


@RULES("Shape", "ShapeN", op=base.shape)
def _shape(*arrays: SDVariable, out_type: DataType = INT32) -> list[SDVariable]:
    return [base.shape(x).astype(out_type) for x in arrays]


@RULES("Size", op=base.size)
def _size(x: SDVariable, *, out_type: DataType = INT32) -> SDVariable:
    return base.size(x).astype(out_type)


RULES("Rank", op=base.rank)(lambda x: base.rank(x).astype(INT32))


@RULES("BroadcastArgs")
def _broadcast_args(a: SDVariable, b: SDVariable) -> SDVariable:
    rank = max(len(a), len(b))
    a, b = (base.pad(x, [(rank - len(x), 0)], constant_values=1) for x in (a, b))
    fits = (a == b) | (a == 1) | (b == 1)
    return base.assert_that(base.where(a == 1, b, a), fits, "the shapes cannot be broadcast")


@RULES("BroadcastGradientArgs")
def _broadcast_gradient_args(a: SDVariable, b: SDVariable) -> list[SDVariable]:
    shapes = known_elements(a), known_elements(b)
    if None in shapes[0] + shapes[1]:
        raise UnsupportedError("the shapes must be known at import, but they depend on an input")
    if shapes[0] == shapes[1]:
        return [constant([], a.dtype)] * 2
    rank = max(map(len, shapes))
    padded = [[1] * (rank - len(shape)) + shape for shape in shapes]
    return [constant([i for i, n in enumerate(p) if n == 1], a.dtype) for p in padded]


# New arrays.


RULES("Fill", op=base.fill)(lambda shape, value: base.fill(sizes(shape), value))


@RULES("Empty")
def _empty(shape: SDVariable, *, dtype: DataType, init: bool = False) -> SDVariable:
    return base.zeros(sizes(shape), dtype)


@RULES("Range", op=base.range)
def arange(start: SDVariable, stop: SDVariable, step: SDVariable) -> SDVariable:
    if is_integer(start.dtype):
        return base.range(*(size(n, signed=True) for n in (start, stop, step)), start.dtype)
    # The length is worked out in the range's own precision.
    count = math.ceil(abs((stop - start) / step)).astype(INT64)
    return start + base.range(size(count), dtype=start.dtype) * step


RULES("LinSpace", op=base.linspace)(
    lambda start, stop, count: base.linspace(start, stop, size(count))
)


@RULES("RaggedRange")
def _ragged_range(
    starts: SDVariable, stops: SDVariable, steps: SDVariable, *, Tsplits: DataType = INT64
) -> list[SDVariable]:
    counts = base.scalar_max(math.ceil((stops - starts) / steps), 0).astype(INT64).ravel()
    splits = base.pad(counts.cumsum(), [(1, 0)])
    rows = base.repeat(base.range(counts.size, dtype=INT64), counts)
    starts, steps = (base.broadcast_to(x, counts.sizes)[rows] for x in (starts, steps))
    places = base.range(rows.size, dtype=INT64) - splits[rows]
    return [splits.astype(Tsplits), starts + places.astype(starts.dtype) * steps]


@RULES("OneHot", op=base.one_hot)
def _one_hot(
    indices: SDVariable, depth: SDVariable, on: SDVariable, off: SDVariable, *, axis: int = -1
) -> SDVariable:
    return base.one_hot(indices, size(depth), axis, on, off, on.dtype)


# Axes.


@RULES("Reshape", op=base.reshape)
def reshape(x: SDVariable, shape: SDVariable) -> SDVariable:
    target = shape_for(x, shape, known_elements(shape))
    if 0 in target and -1 in target:
        # Beside a 0, the -1 is settled by the other axes of both shapes.
        old, new = (product(n for n in each if n not in (0, -1)) for each in (x.sizes, target))
        target = [old // new if n == -1 else n for n in target]
    return base.reshape(x, target)


@RULES("Squeeze", op=base.squeeze)
def _squeeze(x: SDVariable, *, squeeze_dims: Sequence[int] = ()) -> SDVariable:
    return base.squeeze(x, tuple(squeeze_dims) or None)


RULES("ExpandDims", op=base.expand_dims)(lambda x, axis: base.expand_dims(x, number(axis)))
RULES("Transpose", op=base.transpose)(lambda x, axes: base.transpose(x, numbers(axes)))
RULES("ConjugateTranspose")(lambda x, axes: in_dtype(math.conj(x.transpose(numbers(axes))), x))
RULES("BroadcastTo", op=base.broadcast_to)(lambda x, shape: base.broadcast_to(x, sizes(shape)))
RULES("Tile", op=base.tile)(lambda x, counts: base.tile(x, sizes(counts)))
RULES("ReverseV2", op=base.reverse)(lambda x, axes: base.reverse(x, numbers(axes)))
RULES("Reverse")(lambda x, flags: base.reverse(x, np.flatnonzero(numbers(flags)).tolist()))


@RULES("Roll", op=base.roll)
def _roll(x: SDVariable, shifts: SDVariable, axes: SDVariable) -> SDVariable:
    return base.roll(x, sizes(shifts, signed=True), numbers(axes))


@RULES("ReverseSequence", op=base.reverse_sequence)
def _reverse_sequence(
    x: SDVariable, lengths: SDVariable, *, seq_dim: int, batch_dim: int = 0
) -> SDVariable:
    return base.reverse_sequence(x, lengths, seq_dim, batch_dim)


# Joining and cutting.


RULES("ConcatV2", op=base.concat)(lambda *inputs: base.concat(inputs[:-1], number(inputs[-1])))
RULES("Concat")(lambda axis, *parts: base.concat(parts, number(axis)))
RULES("ParallelConcat")(lambda *parts, shape=None: base.concat(parts))
RULES("Pack", op=base.stack)(lambda *parts, axis=0: base.stack(parts, axis))
RULES("Unpack", op=base.unstack)(
    lambda x, *, num, axis=0: base.unstack(x, axis, few(num)) if num else []
)
RULES("Split", op=base.split)(
    lambda axis, x, *, num_split: base.split(x, few(num_split), number(axis))
)
RULES("Slice", op=base.slice)(
    lambda x, begin, counts: base.slice(x, sizes(begin), sizes(counts, signed=True))
)


@RULES("SplitV", op=base.split_v)
def _split_v(x: SDVariable, counts: SDVariable, axis: SDVariable, *, num_split: int) -> Any:
    return base.split_v(x, sizes(counts, signed=True), number(axis))


@RULES("ConcatOffset")
def _concat_offset(axis: SDVariable, *shapes: SDVariable) -> Sequence[SDVariable]:
    along = np.arange(len(shapes[0])) == normalize_axis(number(axis), len(shapes[0]))
    starts = base.cumsum(base.stack(shapes), 0, shapes[0].dtype, exclusive=True)
    return base.unstack(starts * along)


@RULES("StridedSlice", op=base.strided_slice)
def strided_slice(
    x: SDVariable,
    begin: SDVariable,
    end: SDVariable,
    strides: SDVariable,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> SDVariable:
    return base.strided_slice(
        x,
        *(sizes(limits, signed=True) for limits in (begin, end, strides)),
        begin_mask=begin_mask,
        end_mask=end_mask,
        ellipsis_mask=ellipsis_mask,
        new_axis_mask=new_axis_mask,
        shrink_axis_mask=shrink_axis_mask,
    )


def _pairs(x: SDVariable) -> list[tuple[Dim, Dim]]:
    flat = sizes(x)
    return list(zip(flat[::2], flat[1::2]))


@RULES("Pad", "PadV2", op=base.pad)
def pad(x: SDVariable, widths: SDVariable, value: SDVariable | None = None) -> SDVariable:
    return base.pad(x, _pairs(widths), constant_values=value) if x.ndim else x


@RULES("MirrorPad", op=base.pad)
def mirror_pad(x: SDVariable, widths: SDVariable, *, mode: str) -> SDVariable:
    mode = one_of(mode, ("REFLECT", "SYMMETRIC"), "mode")
    return base.pad(x, _pairs(widths), mode) if x.ndim else x


# Blocks.


def _in_blocks(rearrange: Any) -> Any:
    def rule(x: SDVariable, *inputs: SDVariable, block_size: int | None = None) -> Any:
        blocks = numbers(inputs[0]) if block_size is None else [block_size] * 2
        return rearrange(x, blocks, _pairs(inputs[-1]))

    return rule


def _in_depth(rearrange: Any) -> Any:
    return lambda x, *, block_size, data_format="NHWC": rearrange(x, block_size, data_format)


RULES("SpaceToBatch", "SpaceToBatchND", op=cnn.space_to_batch)(_in_blocks(cnn.space_to_batch))
RULES("BatchToSpace", "BatchToSpaceND", op=cnn.batch_to_space)(_in_blocks(cnn.batch_to_space))
RULES("SpaceToDepth", op=cnn.space_to_depth)(_in_depth(cnn.space_to_depth))
RULES("DepthToSpace", op=cnn.depth_to_space)(_in_depth(cnn.depth_to_space))
