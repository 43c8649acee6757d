"""The loops of a kernel: whole tiles, what they leave over, and blocks of a long sum."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise

from samediff.compiler.llvm.addressing import lanes_below
from samediff.compiler.llvm.builder import Builder
from samediff.compiler.llvm.tile import Piece, Tile, turning_point
from samediff.compiler.llvm.values import Value
from samediff.compiler.schedule.blocks import Blocks
from samediff.compiler.schedule.tiling import Span, Tiling
from samediff.compiler.steps import Stage
from samediff.graph.dtypes import BOOL
from samediff.graph.sizes import nominal

_MOST_PEELED_NODES = 100
_LEAST_OVERLAPPED_WORK = 3000

# Runs a step at each term of a reduction.
Terms = Callable[[Callable[[], None]], None]


class Loops:
    """Moves `tile` along, and has a body written for each version of each loop."""

    def __init__(self, builder: Builder, tile: Tile, stage: Stage, tiling: Tiling) -> None:
        self._builder, self._tile, self._stage, self._tiling = builder, tile, stage, tiling

    def over(self, spans: Sequence[Span], body: Callable[[], None]) -> None:
        if not spans:
            return body()
        span = spans[0]
        start, stop = self._tile.size(span.start), self._tile.size(span.stop)
        length, triangle = span.length, self._stage.triangle
        if triangle and span.axis is triangle[1]:
            stop, length = self._tile.pieces[triangle[0]].start, None
        for _ in self._passes(span, start, stop, length):
            with self._where_guard_holds(span, spans[1:]):
                self.over(spans[1:], body)

    def _where_guard_holds(
        self, span: Span, inside: Sequence[Span]
    ) -> AbstractContextManager[None]:
        """A guard on the stage's place is tested in the innermost loop that it depends on."""
        guard = self._stage.place.guard
        if not guard or span.axis not in guard.axes or any(s.axis in guard.axes for s in inside):
            return nullcontext()
        return self._builder.when(self._tile.value(guard, {}))

    def _passes(self, span: Span, start: Value, stop: Value, length: int | None) -> Iterator[None]:
        """Cover an axis with whole tiles and then smaller pieces. It yields inside each loop."""
        if length is not None:
            yield from self._known_passes(span, length)
            return
        builder, tiling = self._builder, self._tiling
        width, lanes = tiling.width(span.axis), tiling.step(span.axis)
        # Where masks are free, one masked loop is as fast as two, and half the code.
        if span.multiple % width == 0 or width > lanes or not builder.target.has_cheap_masks:
            middle = stop if span.multiple % width == 0 else stop - (stop - start) % width
            with builder.loop(start, middle, width) as i:
                self._tile.move(span.axis, Piece(i, width // lanes))
                yield
            start = middle
        if span.multiple % width:
            count = tiling.remainder_count(span)
            with builder.loop(start, stop, count * lanes) as i:
                tail = lanes_below(stop - i, lanes) if span.multiple % lanes else None
                self._tile.move(span.axis, Piece(i, count, tail))
                yield

    def _known_passes(self, span: Span, length: int) -> Iterator[None]:
        builder, tiling = self._builder, self._tiling
        width, lanes = tiling.width(span.axis), tiling.step(span.axis)
        end = length - length % width
        for first, last in pairwise(sorted({0, end, *self._edges(span, end)})):
            if last - first == width:
                self._tile.move(span.axis, Piece(builder.integer(first), width // lanes))
                yield
                continue
            with builder.loop(first, last, width) as i:
                self._tile.move(span.axis, Piece(i, width // lanes, within=range(first, last)))
                yield
        if end < length:
            self._tile.move(span.axis, self._last_piece(end, length, lanes))
            yield

    def _last_piece(self, start: int, length: int, lanes: int) -> Piece:
        builder, count, rest = self._builder, -(-(length - start) // lanes), length % lanes
        if not rest:
            return Piece(builder.integer(start), count)
        overlap = (lanes - rest) * (length > lanes and self._gains_from_overlap(count))
        tail = builder.vector([0 <= lane - overlap < rest for lane in range(lanes)], BOOL)
        return Piece(builder.integer(start), count, tail, rest, overlap)

    def _gains_from_overlap(self, count: int) -> bool:
        """A last vector that overlaps the one before needs no mask. But a load that is only in part
        what has just been stored has to wait for it."""
        stage = self._stage
        if count == 1 and any(x.buffer.panel for x in (stage.place, *stage.loads)):
            return False
        rereads = stage.is_in_place or (stage.updates and not stage.reduced_axes)
        is_large = nominal(stage.work) >= _LEAST_OVERLAPPED_WORK
        return is_large and not rereads and not self._builder.target.has_cheap_masks

    def _edges(self, span: Span, end: int) -> set[int]:
        """Where to cut the innermost loop, so that most of it needs no tests of its position."""
        if span is not self._tiling.spans[-1] or len(self._stage.nodes) > _MOST_PEELED_NODES:
            return set()
        width = self._tiling.width(span.axis)
        turns = (turning_point(node, span.axis) for node in self._stage.nodes)
        edges = {n * width for t in turns if t is not None for n in (t // width, -(-t // width))}
        inside = {edge for edge in edges if 0 < edge < end}
        return inside if len(inside) <= 2 else set()

    def in_blocks(self, cutting: Blocks, block: Callable[[Value, Terms], None]) -> None:
        """Call `block(is_not_first, terms)` for each block, of which there is at least one."""
        spans, builder = self._tiling.inner, self._builder
        cut, length = cutting.loop, cutting.length

        def blocks() -> None:
            first, stop = self._tile.size(spans[cut].start), self._tile.size(spans[cut].stop)
            with builder.loop(first, builder.intrinsic("smax", stop, first + 1), length) as start:
                end = builder.intrinsic("smin", start + length, stop)

                def terms(step: Callable[[], None]) -> None:
                    for _ in self._passes(spans[cut], start, end, None):
                        self.over(spans[cut + 1 :], step)

                block(start > first, terms)

        self.over(spans[:cut], blocks)
