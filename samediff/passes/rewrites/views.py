"""Chains of views."""

from samediff.graph.shapes import replace_axis
from samediff.graph.sizes import never_negative
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.arithmetic import add
from samediff.ops.primitives.elementwise import Elementwise
from samediff.ops.primitives.movement import (
    Broadcast,
    Concat,
    Pad,
    Permute,
    Reshape,
    Slice,
    broadcast,
    permuted,
    reshaped,
)
from samediff.ops.primitives.reduction import Reduce
from samediff.passes.rewrites.registry import made_by, rewrite

# Joining one piece at a time is quadratic, so it stops here.
_MOST_JOINED_PIECES = 32


@rewrite(Reshape)
def merge_reshapes(op: Reshape) -> SDVariable | None:
    inner = made_by(op.args[0], Reshape)
    return reshaped(inner.args[0], op.shape) if inner else None


@rewrite(Permute)
def merge_permutes(op: Permute) -> SDVariable | None:
    """permute(permute(x, p), q) -> permute(x, p[q])"""
    inner = made_by(op.args[0], Permute)
    return permuted(inner.args[0], [inner.axes[i] for i in op.axes]) if inner else None


@rewrite(Broadcast)
def merge_broadcasts(op: Broadcast) -> SDVariable | None:
    inner = made_by(op.args[0], Broadcast)
    return broadcast(inner.args[0], op.shape) if inner else None


@rewrite(Concat)
def drop_empty_pieces(op: Concat) -> SDVariable | None:
    pieces = [x for x in op.args if x.sizes[op.axis] != 0] or op.args[:1]
    if len(pieces) == 1:
        return pieces[0]
    return op.apply(*pieces)[0] if len(pieces) < len(op.args) else None


@rewrite(Concat)
def flatten_concats(op: Concat) -> SDVariable | None:
    inner = [made_by(x, Concat) for x in op.args]
    parts = [
        c.args if c and c.axis == op.axis and c.backward else [x] for x, c in zip(op.args, inner)
    ]
    pieces = [x for part in parts for x in part]
    return op.apply(*pieces)[0] if len(op.args) < len(pieces) <= _MOST_JOINED_PIECES else None


@rewrite(Pad)
def pad_nothing(op: Pad) -> SDVariable | None:
    return op.args[0] if op.args[0].sizes == op.shape and set(op.steps) == {1} else None


@rewrite(add)
def join_neighbouring_pads(op: Elementwise) -> SDVariable | None:
    """The gradients of slices that lie side by side are joined instead of added."""
    pads = [pad for x in op.args if (pad := made_by(x, Pad)) and set(pad.steps) == {1}]
    if not op.backward or len(pads) < 2 or pads[0].shape != pads[1].shape:
        return None
    for first, second in (pads, pads[::-1]):
        (a,), (b,) = first.args, second.args
        for axis in range(a.ndim):
            end = replace_axis(first.starts, axis, first.starts[axis] + a.sizes[axis])
            if second.starts == end and replace_axis(a.sizes, axis) == replace_axis(b.sizes, axis):
                return first.apply(Concat(axis=axis)(a, b))[0]
    return None


@rewrite(Slice)
def slice_one_piece(op: Slice) -> SDVariable | None:
    """A slice that lies within one piece of a concatenation is taken from that piece."""
    joined = made_by(op.args[0], Concat)
    if not joined or set(op.steps) != {1}:
        return None
    axis = joined.axis
    for piece, offset in zip(joined.args, joined.offsets()):
        start = op.starts[axis] - offset
        if never_negative(start) and never_negative(piece.sizes[axis] - start - op.shape[axis]):
            starts = replace_axis(op.starts, axis, start)
            inner = Slice(starts=starts, steps=op.steps, shape=op.shape)
            return piece if piece.sizes == op.shape else inner.apply(piece)[0]
    return None


@rewrite(Reduce)
def reduce_nothing(op: Reduce) -> SDVariable | None:
    (x,) = op.args
    return x if all(x.sizes[axis] == 1 for axis in op.axes) else None
