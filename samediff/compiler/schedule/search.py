"""The tilings worth considering for a stage, and the choice among them."""

import math
from collections.abc import Iterable, Iterator

from samediff.compiler.expressions import Axis, Position
from samediff.compiler.schedule.costs import LATENCY, SHORTEST_RUN, Estimate, least_time
from samediff.compiler.schedule.nest import Nest, Setting
from samediff.compiler.schedule.rows import FIRST_LEVEL_CACHE
from samediff.compiler.schedule.tiling import MOST_INTERLEAVED, Span, Tiling
from samediff.compiler.steps import Stage
from samediff.graph.sizes import nominal

_LARGEST_UNROLLED_BODY = 400

# The tilings that have one vector axis and number of lanes.
type Family = tuple[Span | None, int, Iterable[Tiling]]


def choose_tiling(stage: Stage, setting: Setting, rows: Span | None = None) -> Tiling:
    """The tiling for which the time plus the price of the code is least."""
    nest, price = Nest(stage, setting, rows), setting.code_price
    best, least = None, math.inf
    for vector, lanes, tilings in _written_out(nest) if nest.is_tiny else _candidates(nest):
        floor = least_time(nest, vector, lanes)
        for tiling in tilings if floor < least else ():
            if floor + price * math.prod(tiling.unroll.values()) < least:
                guess = Estimate(nest, tiling)
                tiling.cost = guess.time()
                total = tiling.cost + (price * guess.instructions() if tiling.cost < least else 0)
                if total < least:
                    best, least = tiling, total
    assert best is not None
    best.code_price = price
    return best


def _written_out(nest: Nest) -> Iterator[Family]:
    """Without loops, every address is a constant, so buffers can become registers."""
    stage, lengths = nest.stage, {span.axis: span.typical for span in nest.outer + nest.inner}
    yield None, 1, [Tiling(nest.outer, nest.inner, None, 1, lengths)]
    for span in nest.outer:
        axis, widest = span.axis, nest.lanes(span.axis)
        lanes = widest if span.typical > widest else math.gcd(span.typical, widest)
        in_order = all(nest.stride(x, axis) in (0, 1) for x in (stage.place, *stage.loads))
        by_position = any(isinstance(x, Position) and axis in x.axes for x in stage.nodes)
        if lanes > 1 and in_order and not by_position and axis in stage.place.axes:
            unroll = lengths | {axis: -(-span.typical // lanes)}
            yield span, lanes, [Tiling(nest.outer, nest.inner, axis, lanes, unroll)]


def _candidates(nest: Nest) -> Iterator[Family]:
    """The likeliest first, so that more of the others can be ruled out."""
    stage, panel = nest.stage, nest.stage.target.panel
    tilings = _reductions if stage.reduced_axes else _mappings
    for span in [*nest.outer[::-1], *nest.inner[::-1]]:
        if stage.triangle and span.axis in stage.triangle:
            continue
        widest = nest.lanes(span.axis)
        lanes = min(widest, 1 << ((span.most or widest) - 1).bit_length())
        stride = nest.stride(stage.place, span.axis)
        if panel:  # No vector may straddle two panels.
            if stride == 1:
                yield span, math.gcd(lanes, panel), tilings(nest, span, math.gcd(lanes, panel))
        elif span.axis in stage.reduced_axes or (stride not in (0, None) and span in nest.outer):
            yield span, lanes, tilings(nest, span, lanes)
    if not panel:
        yield None, 1, tilings(nest, None, 1)


def _mappings(nest: Nest, vector: Span | None, lanes: int) -> Iterator[Tiling]:
    outer = sorted(nest.outer, key=lambda span: span is vector)
    axis = vector.axis if vector else None
    yield Tiling(outer, nest.inner, axis, lanes, _rows_into_panels(nest, outer))
    if vector is None or axis is None:
        if nest.stage.running and outer and outer[-1].typical >= 4:  # Rows then wait side by side.
            yield Tiling(outer, nest.inner, None, 1, {outer[-1].axis: 4})
        return
    vectors = -(-(vector.length or 0) // lanes)
    if 1 < vectors <= 4 and not nest.stage.target.panel:
        yield Tiling(outer, nest.inner, axis, lanes, {axis: vectors})
    if nest.has_function and not nest.stage.target.panel and not nest.inner:
        yield from _interleaving(outer, vector, lanes)
    if lanes < 4 or nest.inner or nest.stage.updates:
        return
    # A square of rows can be read as vectors and transposed in registers.
    for span in outer[:-1]:
        side = min(lanes, 1 << span.typical.bit_length() - 1)
        if side >= 4 and any(nest.stride(x, span.axis) == 1 for x in nest.stage.loads):
            order = [*(other for other in outer[:-1] if other is not span), span, vector]
            yield Tiling(order, [], axis, side, {span.axis: side})


def _interleaving(outer: list[Span], vector: Span, lanes: int) -> Iterator[Tiling]:
    """Several vectors for a function to take at once: along a row, or from several short rows."""
    for count in (n for n in (2, MOST_INTERLEAVED) if n * lanes < vector.typical):
        yield Tiling(outer, [], vector.axis, lanes, {vector.axis: count})
    is_short = vector.length and vector.length <= MOST_INTERLEAVED * lanes
    if is_short and len(outer) > 1 and outer[-2].typical >= MOST_INTERLEAVED:
        yield Tiling(outer, [], vector.axis, lanes, {outer[-2].axis: MOST_INTERLEAVED})


def _rows_into_panels(nest: Nest, outer: list[Span]) -> dict[Axis, int]:
    """Panels lie far apart, so narrow ones are given a few lines at a time."""
    target = nest.stage.target
    if not target.panel or nominal(target.nbytes) < FIRST_LEVEL_CACHE or len(outer) < 2:
        return {}
    is_copy = all(nest.stride(x, outer[-1].axis) == 1 for x in nest.stage.loads)
    rows = min(SHORTEST_RUN // (target.panel * target.dtype.itemsize), outer[-2].typical, 8)
    return {outer[-2].axis: rows} if is_copy and rows >= 4 else {}


def _reductions(nest: Nest, vector: Span | None, lanes: int) -> Iterator[Tiling]:
    """Tiles of results: some vectors along the vector axis, times some steps along another."""
    loads = nest.term_loads
    shares_operands = nest.weight <= 6 and len(loads) >= 2 and not nest.stage.riders
    # A multiply-add needs no register for its product.
    spare = 1 if nest.stage.sums_products and nest.target.has_fma else 2
    room = nest.target.registers - spare if shares_operands else LATENCY if nest.weight < 16 else 2
    room = max(room // sum(bool(stage.combine) for stage in nest.stage.with_riders), 1)
    vectors = -(-vector.typical // lanes) if vector and vector in nest.outer else 1
    others = [span for span in nest.outer if span is not vector and span.typical > 1]
    if vector and nest.stride(nest.stage.place, vector.axis) not in (0, 1) and len(nest.outer) > 3:
        others = others[-1:]
    counts = {1, 2, 3, 4, 8, vectors if vector and vector.length else 1}
    for count in sorted(n for n in counts if n <= min(vectors, room)):
        unroll = {vector.axis: count} if vector and count > 1 else {}
        yield from _tiled(nest, vector, lanes, unroll)
        for span in others[:-3:-1]:
            # Scalars that lie side by side may get packed, which goes by whole small vectors.
            adjacent = span.typical > 16 and any(nest.stride(x, span.axis) == 1 for x in loads)
            for depth in _depths(span, (room - count * shares_operands) // count):
                if not adjacent or depth.bit_count() == 1:
                    yield from _tiled(nest, vector, lanes, unroll | {span.axis: depth})


def _depths(span: Span, most: int) -> list[int]:
    """The few ways worth trying to unroll a scalar axis: those that leave no remainder, first."""
    most = min(most, 14, span.typical)
    even = [n for n in range(most, 1, -1) if (span.length or max(span.multiple, 8)) % n == 0]
    passes = -(-span.typical // max(most, 1))
    uneven = -(-span.typical // passes) if span.length else most - most % 2
    power_of_two = 1 << max(most, 1).bit_length() - 1
    return [n for n in dict.fromkeys([*even[:2], uneven, power_of_two]) if n > 1]


def _tiled(
    nest: Nest, vector: Span | None, lanes: int, unroll: dict[Axis, int]
) -> Iterator[Tiling]:
    outer, axis = _loop_order(nest, vector, unroll), vector.axis if vector else None
    *_, last = inner = sorted(nest.inner, key=lambda span: span is vector)
    yield Tiling(outer, inner, axis, lanes, unroll)
    if nest.stage.triangle:
        return
    tile, steps = math.prod(unroll.values()), -(-last.typical // (lanes if last is vector else 1))
    if last.length and 1 < steps <= 16 and steps * tile * nest.weight <= _LARGEST_UNROLLED_BODY:
        yield Tiling(outer, inner, axis, lanes, unroll | {last.axis: steps})
    elif tile < LATENCY // 2 and nest.weight < 16 and steps >= 16:
        ways = 1 << (LATENCY // 2 // tile).bit_length() - 1
        yield Tiling(outer, inner, axis, lanes, unroll | {last.axis: ways}, ways)
    elif nest.has_function and tile < MOST_INTERLEAVED and steps >= 2 * MOST_INTERLEAVED:
        for count in {2, MOST_INTERLEAVED // tile} - {1}:
            yield Tiling(outer, inner, axis, lanes, unroll | {last.axis: count})
    elif nest.stage.sums_products and LATENCY <= tile < 2 * LATENCY and steps >= 512:
        # Beside so few multiply-adds, counting the steps would take a good part of the time.
        yield Tiling(outer, inner, axis, lanes, unroll | {last.axis: 4})


def _loop_order(nest: Nest, vector: Span | None, unroll: dict[Axis, int]) -> list[Span]:
    """Keep what is loaded as vectors in cache, while the scalars that meet it stream past."""
    panels = [x for x in nest.term_loads if vector and vector.axis in x.axes]
    reusing = [span for span in nest.outer if all(span.axis not in x.axes for x in panels)]
    if vector not in nest.outer or not reusing:
        return sorted(nest.outer, key=lambda span: (span is vector, span.axis in unroll))
    return sorted(nest.outer, key=lambda s: (s in reusing, s is vector, s.axis in unroll))
