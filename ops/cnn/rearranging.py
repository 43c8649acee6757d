"""Ops that move an image's pixels: into patches, into the batch or the channels, and back."""

from collections.abc import Sequence

from samediff.errors import one_of
from samediff.graph.composite import composite
from samediff.graph.shapes import (
    inverse_permutation,
    require_at_least,
    require_equal,
    require_rank,
    require_same_shape,
)
from samediff.graph.sizes import Dim, product
from samediff.graph.variable import SDVariable, ShapeLike
from samediff.ops.cnn.sliding import (
    Layout,
    Padding,
    PerAxis,
    Sliding,
    explicit_margins,
    per_axis,
    with_margins,
)
from samediff.ops.primitives.movement import broadcast, filled, permuted, reshaped
from samediff.ops.sizes import as_shape

__all__ = [
    "batch_to_space", "col2im", "depth_to_space", "extract_image_patches", "im2col",
    "space_to_batch", "space_to_depth", "upsampling2d", "upsampling3d",
]  # fmt: skip

# From (batch, rows, columns, channels, kh, kw) to (batch, channels, kh, kw, rows, columns).
_AS_COLUMNS = (0, 3, 4, 5, 1, 2)


@composite
def extract_image_patches(
    x: SDVariable,
    kernel: PerAxis,
    stride: PerAxis = 1,
    *,
    padding: Padding = "valid",
    dilation: PerAxis = 1,
) -> SDVariable:
    """Windows of (batch, height, width, channels): (batch, rows, columns, kh * kw * channels)."""
    require_rank(x.sizes, 4, "x")
    sliding = Sliding.over(x.sizes[1:3], per_axis(kernel, 2, "kernel"), stride, dilation, padding)
    patches = permuted(sliding.windows(x), (0, 1, 2, 4, 5, 3))
    return reshaped(patches, (*patches.sizes[:3], product(patches.sizes[3:])))


@composite
def im2col(
    x: SDVariable,
    kernel: PerAxis,
    stride: PerAxis = 1,
    *,
    padding: Padding = "valid",
    dilation: PerAxis = 1,
) -> SDVariable:
    """Each window of (batch, channels, height, width): (batch, channels, kh, kw, rows, columns)."""
    x = Layout(2, channels_first=True).inward(x)
    sliding = Sliding.over(x.sizes[1:3], per_axis(kernel, 2, "kernel"), stride, dilation, padding)
    return permuted(sliding.windows(x), _AS_COLUMNS)


@composite
def col2im(
    columns: SDVariable,
    size: ShapeLike,
    stride: PerAxis = 1,
    *,
    padding: Padding = "valid",
    dilation: PerAxis = 1,
) -> SDVariable:
    """The adjoint of `im2col`: its windows added up in images of `size`, a (height, width)."""
    require_rank(columns.sizes, 6, "columns")
    space = as_shape(size)
    require_equal(len(space), 2, "size must be (height, width), but has {0} elements")
    sliding = Sliding.over(space, columns.sizes[2:4], stride, dilation, padding)
    fitting = sliding.windows(filled(0, (1, *space), columns.dtype)).sizes[1:3]
    require_same_shape(columns.sizes[4:], fitting, "the grid of windows", "that of this size")
    windows = permuted(columns, inverse_permutation(_AS_COLUMNS))
    return Layout(2, channels_first=True).outward(sliding.overlapped(windows, space))


def _quotient(size: Dim, divisor: int, role: str) -> Dim:
    require_equal(size % divisor, 0, f"{role} of {size} is not a multiple of {divisor}")
    return size // divisor


def _in_blocks(x: SDVariable, blocks: Sequence[int]) -> SDVariable:
    """(batch, *space, ...) as (batch, *coarse, *blocks, ...)."""
    rank = len(blocks)
    split = [n for size, b in zip(x.sizes[1:], blocks) for n in (_quotient(size, b, "an axis"), b)]
    x = reshaped(x, (x.sizes[0], *split, *x.sizes[rank + 1 :]))
    return permuted(x, _coarse_first(rank, x.ndim))


def _from_blocks(x: SDVariable, rank: int) -> SDVariable:
    """The inverse of `_in_blocks`."""
    space = [x.sizes[i] * x.sizes[i + rank] for i in range(1, rank + 1)]
    interleaved = permuted(x, inverse_permutation(_coarse_first(rank, x.ndim)))
    return reshaped(interleaved, (x.sizes[0], *space, *x.sizes[2 * rank + 1 :]))


def _coarse_first(rank: int, ndim: int) -> list[int]:
    end = 2 * rank + 1
    return [0, *range(1, end, 2), *range(2, end, 2), *range(end, ndim)]


def _block_shape(x: SDVariable, blocks: PerAxis) -> tuple[int, ...]:
    rank = len(blocks) if isinstance(blocks, Sequence) else max(x.ndim - 2, 1)
    require_at_least(x.ndim, rank + 1, "x has {0} axes, but needs at least {1}")
    return per_axis(blocks, rank, "blocks")


def _blocks_first(rank: int, ndim: int) -> list[int]:
    return [*range(rank + 1, 2 * rank + 1), *range(rank + 1), *range(2 * rank + 1, ndim)]


@composite
def space_to_batch(x: SDVariable, blocks: PerAxis, padding: Padding = 0) -> SDVariable:
    """Each place within a block as examples of its own, after padding with zeros.

    (batch, height, width, channels) gives (bh * bw * batch, height / bh, width / bw, channels), and
    likewise for other numbers of axes. `padding` holds a (before, after) for each axis of space.
    """
    shape = _block_shape(x, blocks)
    rank = len(shape)
    split = _in_blocks(with_margins(x, explicit_margins(padding, rank)), shape)
    moved = permuted(split, _blocks_first(rank, split.ndim))
    return reshaped(moved, (product(shape) * x.sizes[0], *moved.sizes[rank + 1 :]))


@composite
def batch_to_space(x: SDVariable, blocks: PerAxis, crops: Padding = 0) -> SDVariable:
    """The inverse of `space_to_batch`, whose padding `crops` takes off again."""
    shape = _block_shape(x, blocks)
    rank = len(shape)
    split = reshaped(
        x, (*shape, _quotient(x.sizes[0], int(product(shape)), "a batch"), *x.sizes[1:])
    )
    y = _from_blocks(permuted(split, inverse_permutation(_blocks_first(rank, split.ndim))), rank)
    margins = explicit_margins(crops, rank)
    for size, (before, after) in zip(y.sizes[1:], margins):
        require_at_least(size, before + after, "cannot crop {1} from an axis of {0}")
    return with_margins(y, [(-before, -after) for before, after in margins])


@composite
def space_to_depth(x: SDVariable, block_size: int, data_format: str = "NHWC") -> SDVariable:
    """(batch, height, width, channels) as (batch, height / b, width / b, b * b * channels)."""
    layout = Layout.named(data_format, 2)
    split = _in_blocks(layout.inward(x), per_axis(block_size, 2, "block_size"))
    return layout.outward(reshaped(split, (*split.sizes[:3], product(split.sizes[3:]))))


@composite
def depth_to_space(
    x: SDVariable, block_size: int, data_format: str = "NHWC", *, mode: str = "DCR"
) -> SDVariable:
    """The inverse of `space_to_depth`.

    With `mode` "CRD" the channels are read as (channels, b, b), as a pixel shuffle reads them.
    """
    layout, block = Layout.named(data_format, 2), per_axis(block_size, 2, "block_size")
    x = layout.inward(x)
    channels = _quotient(x.sizes[3], block[0] * block[1], "a depth")
    if one_of(mode, ("DCR", "CRD"), "mode") == "DCR":
        split = reshaped(x, (*x.sizes[:3], *block, channels))
    else:
        split = permuted(reshaped(x, (*x.sizes[:3], channels, *block)), (0, 1, 2, 4, 5, 3))
    return layout.outward(_from_blocks(split, 2))


def _upsampled(x: SDVariable, scale: PerAxis, layout: Layout) -> SDVariable:
    *leading, channels = (x := layout.inward(x)).sizes
    pixels = reshaped(x, (*leading, *[1] * layout.rank, channels))
    blocks = broadcast(pixels, (*leading, *per_axis(scale, layout.rank, "scale"), channels))
    return layout.outward(_from_blocks(blocks, layout.rank))


@composite
def upsampling2d(x: SDVariable, scale: PerAxis = 2, data_format: str = "NHWC") -> SDVariable:
    """(batch, height, width, channels) with each pixel repeated `scale` times along each axis."""
    return _upsampled(x, scale, Layout.named(data_format, 2))


@composite
def upsampling3d(x: SDVariable, scale: PerAxis = 2, data_format: str = "NDHWC") -> SDVariable:
    """(batch, depth, height, width, channels) with each voxel repeated `scale` times each way."""
    return _upsampled(x, scale, Layout.named(data_format, 3))
