"""Shapes, and ops that rearrange elements. An input that holds sizes or axes may depend on data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from samediff.formats.importing.guard import few
from samediff.formats.importing.idioms import Axes, choice, other_axes, scalar, shape_for
from samediff.formats.importing.known import known_elements, known_ints, sizes
from samediff.formats.onnx.rules.table import RULES, Node
from samediff.graph.dtypes import INT64
from samediff.graph.shapes import normalize_axis, padded_shape, require_equal
from samediff.graph.sizes import Dim, ceil_divide, max_size, positive, product, sources
from samediff.graph.variable import SDVariable, as_variable
from samediff.ops import base, cnn
from samediff.ops.primitives.arithmetic import where

RULES("Identity", op=base.identity)(lambda x: x)
RULES.direct({"Size": base.size})


@RULES("Shape", op=base.shape)
def shape_of(x: SDVariable, *, start: int = 0, end: int | None = None) -> SDVariable:
    return base.shape(x) if (start, end) == (0, None) else base.shape(x)[start:end]


@RULES("Reshape", op=base.reshape)
def reshape(x: SDVariable, shape: SDVariable, *, allowzero: int = 0) -> SDVariable:
    """A size of 0 copies that of `x`, unless `allowzero` is set."""
    known = known_elements(shape)
    copied = [0 if allowzero or i >= x.ndim else x.sizes[i] for i in range(len(known))]
    if None in known:
        shape = where(shape == 0, as_variable(copied), shape)
    known = [old if n == 0 else n for n, old in zip(known, copied)]
    return base.reshape(x, shape_for(x, shape, known))


@RULES("Flatten")
def flatten(x: SDVariable, *, axis: int = 1) -> SDVariable:
    axis = axis if axis == x.ndim else normalize_axis(axis, x.ndim)
    return x.reshape(product(x.sizes[:axis]), product(x.sizes[axis:]))


@RULES("Squeeze", op=base.squeeze)
def squeeze(x: SDVariable, given: Axes = None, *, axes: Axes = None) -> SDVariable:
    axes = axes if given is None else given
    if axes is None:
        return base.squeeze(x)
    if isinstance(axes, SDVariable) and known_ints(axes) is None:
        return x.reshape(base.shape(x)[other_axes(axes, x.ndim)])
    return base.squeeze(x, known_ints(axes))


@RULES("Unsqueeze", op=base.expand_dims)
def unsqueeze(x: SDVariable, given: Axes = None, *, axes: Any = ()) -> SDVariable:
    axes = axes if given is None else given
    if (known := known_ints(axes)) is not None:
        return base.expand_dims(x, known)
    rank = x.ndim + int(axes.size)
    return x.reshape(base.ones(rank, INT64).at[other_axes(axes, rank)].set(base.shape(x)))


@RULES("Transpose", op=base.transpose)
def transpose(x: SDVariable, *, perm: Sequence[int] | None = None) -> SDVariable:
    return base.transpose(x, perm)


@RULES("Expand", op=base.broadcast_to)
def expand(x: SDVariable, shape: SDVariable) -> SDVariable:
    """Broadcasting goes both ways: a size of 1 in `shape` keeps that of `x`."""

    def joint(have: Dim, want: Dim) -> Dim:
        if have == 1 or want == 1:
            return have * want
        if isinstance(want, int) or isinstance(have, int):
            return want if isinstance(want, int) else have
        return max_size(have, want)

    wanted = sizes(shape)
    rank = max(x.ndim, len(wanted))
    pairs = zip(padded_shape(x.sizes, rank), padded_shape(wanted, rank))
    return base.broadcast_to(x, [joint(have, want) for have, want in pairs])


@RULES("Tile", op=base.tile)
def tile(x: SDVariable, repeats: SDVariable) -> SDVariable:
    return base.tile(x, sizes(repeats))


@RULES("Concat", op=base.concat)
def concat(*xs: SDVariable, axis: int) -> SDVariable:
    return base.concat(xs, axis)


@RULES("Split", op=base.split_v)
def split_(
    x: SDVariable,
    given: Axes = None,
    *,
    node: Node,
    axis: int = 0,
    split: Axes = None,
    num_outputs: int | None = None,
) -> tuple[SDVariable, ...]:
    split = split if given is None else given
    if split is not None:
        return base.split_v(x, sizes(split), axis)
    if num_outputs is None:
        return base.split(x, node.output_count, axis)
    each = ceil_divide(x.sizes[normalize_axis(axis, x.ndim)], num_outputs)
    return base.split_v(x, [*[each] * (few(num_outputs) - 1), -1], axis)


@RULES("Pad", op=base.pad)
def pad(
    x: SDVariable,
    widths: SDVariable | None = None,
    fill: SDVariable | None = None,
    axes: SDVariable | None = None,
    *,
    mode: str = "constant",
    pads: tuple[int, ...] = (),
    value: float | None = None,
) -> SDVariable:
    """A negative width crops."""
    if widths is not None and axes is not None:
        widths = base.zeros((2, x.ndim), INT64).at[:, axes].set(widths.reshape(2, -1))
    sides = sizes(pads if widths is None else widths, signed=True)
    require_equal(len(sides), 2 * x.ndim, "there are {0} widths, not {1}")
    pairs = list(zip(sides, sides[x.ndim :]))
    filling = value if fill is None else scalar(fill)
    fed = [axis for axis, pair in enumerate(pairs) if any(map(sources, pair))]
    x = _padded(x, [(0, 0) if i in fed else pair for i, pair in enumerate(pairs)], mode, filling)
    # Where data decides the widths, the places are padded instead. That gives each axis one plain
    # size, where a product of sums of them would take minutes to compile.
    for axis in fed:
        length = x.sizes[axis]
        places = _padded(base.range(length), [pairs[axis]], mode, as_variable(length))
        places = places.reshape(np.maximum(base.shape(places), 0))  # A size of its own.
        if mode == "constant":
            x = _padded(x, [(0, int(i == axis)) for i in range(x.ndim)], mode, filling)
        x = base.gather(x, places, axis)
    return x


def _padded(x: SDVariable, pairs: Sequence[tuple[Dim, Dim]], mode: str, fill: Any) -> SDVariable:
    grown = [(positive(before), positive(after)) for before, after in pairs]
    cuts = [(positive(-before), positive(-after)) for before, after in pairs]
    if mode != "constant":
        return base.pad(_cropped(x, cuts), grown, mode)
    # A cut may reach into what the other side adds.
    return _cropped(base.pad(x, grown, constant_values=fill), cuts)


def _cropped(x: SDVariable, cuts: Sequence[tuple[Dim, Dim]]) -> SDVariable:
    if all(pair == (0, 0) for pair in cuts):
        return x
    kept = [n - before - after for n, (before, after) in zip(x.sizes, cuts)]
    return base.slice(x, [before for before, _ in cuts], kept)


@RULES("Trilu", op="triu")
def triangle(x: SDVariable, k: SDVariable | None = None, *, upper: int = 1) -> Any:
    rows, columns = map(base.range, x.sizes[-2:])
    offsets, diagonal = columns - rows[:, None], 0 if k is None else scalar(k)
    return where(offsets >= diagonal if upper else offsets <= diagonal, x, x.dtype.type(0))


@RULES("ReverseSequence", op=base.reverse_sequence)
def reverse_sequence(
    x: SDVariable, lengths: SDVariable, *, batch_axis: int = 1, time_axis: int = 0
) -> SDVariable:
    return base.reverse_sequence(x, lengths, time_axis, batch_axis)


@RULES("DepthToSpace", op=cnn.depth_to_space)
def depth_to_space(x: SDVariable, *, blocksize: int, mode: str = "DCR") -> SDVariable:
    return cnn.depth_to_space(x, blocksize, "NCHW", mode=mode)


@RULES("SpaceToDepth", op=cnn.space_to_depth)
def space_to_depth(x: SDVariable, *, blocksize: int, mode: str = "DCR") -> SDVariable:
    y = cnn.space_to_depth(x, blocksize, "NCHW")
    if choice(mode, {"DCR": True, "CRD": False}, "mode"):
        return y
    return (
        y.reshape(y.sizes[0], blocksize**2, x.sizes[1], *y.sizes[2:])
        .swapaxes(1, 2)
        .reshape(y.sizes)
    )
