"""Copies an operand that is read many times into the order in which a stage reads it."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cache

from samediff.compiler.expressions import Axis, Buffer, Load, Rewriter
from samediff.compiler.schedule.rows import FIRST_LEVEL_CACHE, SECOND_LEVEL_CACHE
from samediff.compiler.schedule.tiling import Span, Tiling
from samediff.compiler.steps import Stage
from samediff.graph.sizes import Dim, nominal, substitute

_LEAST_REUSE = 8


@dataclass(eq=False)
class Pack(Stage):
    # For each axis of the stage that it serves, its own.
    origin: dict[Axis, Axis] = field(default_factory=dict)

    @property
    def is_constant(self) -> bool:
        return isinstance(self.value, Load) and self.value.is_constant

    def contents(self, rows: Axis | None) -> Hashable:
        """Equal for copies that hold the same. `rows` is an axis of the stage that it serves."""
        assert isinstance(self.value, Load)
        if self.value.parts:
            return self
        index = Rewriter({a: b.size for a, b in zip(self.axes, _numbered_axes(len(self.axes)))})
        own_rows = [old is rows for old in self.origin]
        layout = self.target.shape, self.target.panel, *own_rows
        return self.value.buffer, index.sizes(self.value.index), layout


@cache
def _numbered_axes(count: int) -> list[Axis]:
    return [Axis(0) for _ in range(count)]


def with_packs(
    stage: Stage, tiling: Tiling, made: dict[Hashable, Pack], rows: Axis | None = None
) -> tuple[list[Pack], Stage]:
    """The copies that `tiling` wants beyond those `made` so far, and the stage that reads them."""
    packs, rewrite = [], Rewriter()
    for load in stage.loads:
        axis = tiling.vector if load in tiling.packed else _thrashing_axis(stage, load, tiling)
        if axis is not None:
            pack = _packed(load, axis, tiling)
            pack.ops, pack.is_helper = stage.ops, True
            first = made.setdefault(pack.contents(rows), pack)
            if first is pack:
                packs.append(pack)
            rewrite.done[load] = first.target.at([axis.size for axis in pack.origin])
    packed = stage.rewritten(rewrite) if rewrite.done else stage
    packed.tiling = tiling
    return packs, packed


def _thrashing_axis(stage: Stage, load: Load, tiling: Tiling) -> Axis | None:
    """The tiled axis of an operand whose slice for one tile would not stay in cache as it lies.

    A constant is copied only once, so for that the gain of aligned vectors in order is enough.
    """
    tiled = [s.axis for s in tiling.outer if s.axis in load.axes and tiling.width(s.axis) > 1]
    if not stage.reduced_axes or stage.triangle or len(tiled) != 1 or not tiling.can_pack(load):
        return None
    stride = load.stride_along(tiling.inner[-1].axis)
    if stride is None or load.stride_along(tiled[0]) != 1:
        return None
    others = (span for span in tiling.outer if span.axis not in load.axes)
    reuse = math.prod(max(nominal(_extent(s)) // tiling.width(s.axis), 1) for s in others)
    depth = math.prod(span.typical for span in tiling.inner if span.axis in load.axes)
    step, width = (n * load.dtype.itemsize for n in (nominal(stride), tiling.width(tiled[0])))
    # Steps of a large power of two keep landing in the same few sets of the cache.
    occupied = depth * max(width, 64, math.gcd(step, 4096))
    is_strided = step > 2 * width
    is_spread_out = is_strided and occupied > SECOND_LEVEL_CACHE // 2
    # Vectors that straddle lines are slow to come from the second-level cache, or from beyond it.
    often = 4 * _LEAST_REUSE * max(SECOND_LEVEL_CACHE // max(depth * step, 1), 1)
    is_far_apart = is_strided and depth * step > SECOND_LEVEL_CACHE // 4 and reuse >= often
    is_free = load.is_constant and nominal(load.buffer.nbytes) > FIRST_LEVEL_CACHE
    # Narrow pieces of rows would fit the first-level cache only if they lay together.
    fits_packed = width <= 128 and depth * width <= FIRST_LEVEL_CACHE < occupied
    is_spread_out |= is_strided and fits_packed and reuse >= 2 * _LEAST_REUSE
    gains = is_spread_out or (tiled[0] is tiling.vector and (is_far_apart or is_free))
    return tiled[0] if gains and reuse >= _LEAST_REUSE else None


def next_panel(read: Load, tiling: Tiling) -> Dim | None:
    """For a large packed operand, a byte that moves through the next panel while one is in use."""
    buffer = read.buffer
    if not buffer.panel or buffer.window or nominal(buffer.nbytes) < SECOND_LEVEL_CACHE // 2:
        return None
    reusing = tiling.outer[-1]
    if reusing.axis in read.axes:
        return None
    itemsize, rows = buffer.dtype.itemsize, 1 << reusing.typical.bit_length() - 1
    panel = substitute(read.offset, {span.axis: 0 for span in tiling.inner})
    ahead = (panel + buffer.panel_length) * itemsize
    ahead += (reusing.axis.size - reusing.start) * (buffer.panel_length * itemsize // rows)
    for span in tiling.inner:
        stride = (read.stride_along(span.axis) or 0) * itemsize
        ahead += span.axis.size * (stride * tiling.width(reusing.axis) // rows)
    return ahead


def _packed(load: Load, along: Axis, tiling: Tiling) -> Pack:
    spans = sorted((s for s in tiling.spans if s.axis in load.axes), key=lambda s: s.axis is along)
    axes = {span.axis: Axis(_extent(span)) for span in spans}
    places: dict[Axis, Dim] = {axis: 0 for span in spans for axis in span.merged}
    source = Rewriter(places | {old: new.size for old, new in axes.items()})(load)
    buffer = Buffer(load.dtype, tuple(axis.extent for axis in axes.values()), pinned=True)
    width = tiling.width(along)
    is_tiled = any(span.axis is along for span in tiling.outer)
    if is_tiled and len(spans) > 1 and nominal(_extent(spans[-1])) > width:
        buffer.panel = width
    place = buffer.at([axis.size for axis in axes.values()])
    return Pack(tuple(axes.values()), place, source, origin=axes)


def _extent(span: Span) -> Dim:
    return span.stop if span.start == 0 else span.axis.extent
