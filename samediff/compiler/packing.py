"""Copies an operand that is read many times into the order in which a stage reads it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

from samediff.compiler.expressions import Axis, Buffer, Load, Rewriter, estimate
from samediff.compiler.steps import Stage
from samediff.compiler.target import Target
from samediff.compiler.tiling import Span, Tiling, can_pack
from samediff.graph.sizes import Dim

# Steps of a multiple of this many bytes keep landing in the same few sets of the cache.
_CONFLICTING_STRIDE = 1024
_FIRST_LEVEL_CACHE = 32 << 10
_LEAST_REUSE = 8


@dataclass(eq=False)
class Pack(Stage):
    # For each axis of the stage that it serves, its own.
    origin: dict[Axis, Axis] = field(default_factory=dict)


def with_packs(stage: Stage, tiling: Tiling, target: Target) -> tuple[list[Pack], Stage]:
    """The copies that `tiling` wants, and the stage that reads them."""
    wanted = dict(tiling.packs)
    for load in stage.loads if stage.reduced_axes else ():
        if load not in wanted and (axis := _thrashing_axis(load, tiling)):
            wanted[load] = axis
    packs, rewrite = [], Rewriter()
    for load, axis in wanted.items():
        pack, rewrite.done[load] = _packed(load, axis, tiling)
        pack.ops = stage.ops[-1:]
        packs.append(pack)
    packed = replace(stage, value=rewrite(stage.value)) if packs else stage
    packed.tiling = tiling
    return packs, packed


def _thrashing_axis(load: Load, tiling: Tiling) -> Axis | None:
    """The tiled axis of an operand whose slice for one tile would not stay in cache as it lies."""
    tiled = [s.axis for s in tiling.outer if s.axis in load.axes and tiling.width(s.axis) > 1]
    stride = load.stride_along(tiling.inner[-1].axis)
    if (
        len(tiled) != 1
        or stride is None
        or not can_pack(load, tiling)
        or load.stride_along(tiled[0]) != 1
    ):
        return None
    others = (s for s in tiling.outer if s.axis not in load.axes)
    reuse = math.prod(
        max(estimate(s.stop if s.start == 0 else s.axis.extent) // tiling.width(s.axis), 1)
        for s in others
    )
    depth = math.prod(s.typical for s in tiling.inner if s.axis in load.axes)
    step, width = (
        estimate(stride) * load.dtype.itemsize,
        tiling.width(tiled[0]) * load.dtype.itemsize,
    )
    occupied = depth * max(
        width, 64, math.gcd(step, 4096) if step % _CONFLICTING_STRIDE == 0 else 0
    )
    spread_out = step > 2 * width and occupied > 4 * _FIRST_LEVEL_CACHE
    return tiled[0] if spread_out and reuse >= _LEAST_REUSE else None


def _packed(load: Load, along: Axis, tiling: Tiling) -> tuple[Pack, Load]:
    spans = sorted((s for s in tiling.spans if s.axis in load.axes), key=lambda s: s.axis is along)
    axes = {span.axis: Axis(_extent(span)) for span in spans}
    places: dict[Axis, Dim] = {axis: 0 for span in spans for axis in span.merged}
    source = Rewriter(places | {old: new.size for old, new in axes.items()})(load)
    buffer = Buffer(load.dtype, tuple(axis.extent for axis in axes.values()), pinned=True)
    width = tiling.width(along)
    is_tiled = any(span.axis is along for span in tiling.outer)
    if is_tiled and len(spans) > 1 and estimate(_extent(spans[-1])) > width:
        buffer.panel = width
    place = Load(load.dtype, buffer, tuple(axis.size for axis in axes.values()))
    read = Load(load.dtype, buffer, tuple(axis.size for axis in axes))
    return Pack(tuple(axes.values()), place, source, origin=axes), read


def _extent(span: Span) -> Dim:
    return span.stop if span.start == 0 else span.axis.extent
