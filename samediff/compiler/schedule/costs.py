"""A simple model of what a tiling costs, counted in vector instructions (about half a cycle)."""

import math
from typing import NamedTuple

from samediff.compiler.expressions import Expr, Load
from samediff.compiler.schedule.nest import Nest
from samediff.compiler.schedule.rows import FIRST_LEVEL_CACHE
from samediff.compiler.schedule.tiling import LARGEST_SHUFFLED_STRIDE, Span, Tiling, is_function
from samediff.graph.sizes import Dim, nominal

# How many independent sums keep the adders busy.
LATENCY = 8
# How many instructions the processor looks ahead, which hides the wait for short sums.
_LOOKAHEAD = 96
# By how much waiting lengthens an elementary function of a single vector.
_IDLE_SHARE = 0.5
# Memory comes at full speed only in runs of this many bytes.
SHORTEST_RUN = 256


class Passes(NamedTuple):
    """How a loop is covered."""

    trips: int
    # Steps, or vectors for the vector axis, over all trips; and those of a whole tile.
    steps: int
    unroll: int
    # The steps that the code is written out for, over all versions of the loop's body.
    written: int


def _passes(span: Span, tiling: Tiling) -> Passes:
    steps, unroll = -(-span.typical // tiling.step(span.axis)), tiling.unroll.get(span.axis, 1)
    if span.length is not None:
        whole, rest = divmod(span.length, tiling.width(span.axis))
        written = unroll * bool(whole) + -(-rest // tiling.step(span.axis))
        return Passes(whole + bool(rest), steps, unroll, written)
    count = tiling.remainder_count(span)
    has_rest = unroll > 1 and span.multiple % tiling.width(span.axis)
    trips = steps // unroll + -(-(steps % unroll) // count)
    return Passes(trips, steps, unroll, unroll + count * bool(has_rest))


def least_time(nest: Nest, vector: Span | None, lanes: int) -> float:
    """No tiling with this vector axis takes less: the arithmetic at each point, and the stores."""
    steps = {
        s.axis: -(-s.typical // (lanes if s is vector else 1)) for s in nest.outer + nest.inner
    }
    everywhere = (x for x in nest.term if x.axes >= steps.keys() and not isinstance(x, Load))
    results = math.prod(n for axis, n in steps.items() if axis in nest.stage.place.axes)
    axis = vector.axis if vector else None
    store = _strided_time(nest.stride(nest.stage.place, axis), lanes)
    return 1.2 * sum(x.weight for x in everywhere) * math.prod(steps.values()) + 2 * store * results


def _strided_time(stride: Dim | None, lanes: int) -> float:
    if stride in (0, 1):
        return 1
    is_shuffled = isinstance(stride, int) and abs(stride) <= LARGEST_SHUFFLED_STRIDE
    return 1 + 2 * abs(nominal(stride or 0)) if is_shuffled else 3 * lanes


class Estimate:
    """Settles which loads `tiling` packs and whether it hoists, and gives time and code size."""

    def __init__(self, nest: Nest, tiling: Tiling) -> None:
        self._nest, self._tiling, self._stage = nest, tiling, nest.stage
        self._access_times: dict[Load, float] = {}
        self._passes = {span.axis: _passes(span, tiling) for span in tiling.spans}
        self._looping = [axis for axis, passes in self._passes.items() if passes.trips > 1]
        self._tile = math.prod(self._passes[span.axis].unroll for span in tiling.outer)
        unchanged = (x for x in nest.term_loads if x.axes.isdisjoint(self._looping[-1:]))
        held = sum(self._product(x, "unroll") for x in unchanged)
        tiling.hoists = held + self._tile * bool(tiling.inner) <= nest.target.registers - 2

    def _product(self, node: Expr, field: str) -> int:
        return math.prod([getattr(p, field) for a, p in self._passes.items() if a in node.axes])

    def _runs(self, node: Expr) -> int:
        """How often `node` is computed. It leaves the inner loops that it does not depend on."""
        around = self._looping if node in self._nest.term else []
        while self._tiling.hoists and around and around[-1] not in node.axes:
            around = around[:-1]
        repeats = math.prod([self._passes[axis].trips for axis in around if axis not in node.axes])
        return repeats * self._product(node, "steps")

    def _time_of(self, node: Expr) -> float:
        idle = _IDLE_SHARE / self._tiling.interleaved(node) if is_function(node) else 0
        return node.weight * (1 + idle)

    def time(self) -> float:
        """The busiest of arithmetic, memory access and the wait for sums, plus overheads."""
        stage, tiling, passes = self._stage, self._tiling, self._passes
        computed = (node for node in stage.nodes if not isinstance(node, Load))
        arithmetic = sum(self._time_of(node) * self._runs(node) for node in computed)
        memory = packing = 0.0
        for load in stage.loads:
            runs, copying = self._runs(load), self._packing_time(load)
            if copying + runs < runs * self._access_time(load):
                tiling.packed.append(load)
                memory, packing = memory + runs, packing + copying
            else:
                memory += (
                    runs
                    * self._access_time(load)
                    * self._column_penalty(load)
                    * self._crowding(load)
                )
        points = math.prod(p.steps for p in passes.values())
        results = points if stage.running else self._product(stage.place, "steps")
        stored = (rider for rider in stage.riders if not rider.combine)
        memory += sum(points * self._access_time(rider.place) for rider in stored)
        waiting = LATENCY * points / self._tile if stage.running else 0.0
        if stage.reduced_axes:
            arithmetic += 0 if stage.sums_products else points
            chain = math.prod(passes[span.axis].steps for span in tiling.inner) / tiling.ways
            hidden = _LOOKAHEAD * points / (arithmetic + memory) / self._tile
            tiles = math.prod(passes[span.axis].trips for span in tiling.outer)
            waiting = LATENCY * tiles * max(chain - hidden, 0)
        trips = math.prod(p.trips for p in passes.values())
        busiest = max(arithmetic, 1.2 * memory, waiting)
        overheads = trips + results * self._finish_time() + packing
        return busiest + 0.2 * (arithmetic + memory) + overheads

    def instructions(self) -> float:
        """The size of the code, which the time to compile it follows."""
        stage, versions = self._stage, self._passes.items()

        def copies(node: Expr) -> int:
            return math.prod(
                p.written if a in node.axes else 1 + (p.written > p.unroll) for a, p in versions
            )

        unpacked = (x for x in stage.loads if x not in self._tiling.packed)
        loads = sum(copies(x) * self._access_time(x) for x in unpacked)
        work = sum(copies(node) * node.weight for node in stage.nodes)
        # Each result of a triangle also takes the terms from the earlier rows of its tile.
        own_terms = 2 * self._passes[stage.triangle[0]].unroll if stage.triangle else 0
        return loads + work + copies(stage.place) * (1 + self._finish_time() + own_terms)

    def _finish_time(self) -> float:
        tiling, stage = self._tiling, self._stage
        across_lanes = 3 * math.log2(tiling.lanes) if tiling.vector in stage.reduced_axes else 0
        return across_lanes + self._access_time(stage.place) * (2 + stage.updates)

    def _access_time(self, access: Load) -> float:
        if access not in self._access_times:
            tiling, stride = self._tiling, self._nest.stride(access, self._tiling.vector)
            time = _strided_time(stride, tiling.lanes)
            if (
                time == 3 * tiling.lanes
                and access in self._nest.term
                and tiling.transposed_axis(access)
            ):
                time = 2 + math.log2(tiling.lanes)
            self._access_times[access] = time
        return self._access_times[access]

    def _column_penalty(self, load: Load) -> float:
        """For an array that is read just once, in narrow columns."""
        tiling, itemsize = self._tiling, load.dtype.itemsize
        if not tiling.inner or not tiling.vector or not load.axes >= self._passes.keys():
            return 1
        down, along = (self._nest.stride(load, a) for a in (tiling.inner[-1].axis, tiling.vector))
        if down is None or along != 1 or nominal(down) * itemsize < 2 * SHORTEST_RUN:
            return 1
        is_cached = self._product(load, "steps") * tiling.lanes * itemsize <= FIRST_LEVEL_CACHE
        return 1 if is_cached else max(SHORTEST_RUN / (tiling.width(tiling.vector) * itemsize), 1)

    def _crowding(self, load: Load) -> float:
        """Rows that are whole pages apart all fall in one set of the cache."""
        for axis, rows in self._tiling.unroll.items():
            stride = self._nest.stride(load, axis) if rows > 4 else None
            if stride and isinstance(stride, int) and stride * load.dtype.itemsize % 4096 == 0:
                return rows / 4
        return 1

    def _packing_time(self, load: Load) -> float:
        tiling, rows = self._tiling, self._nest.rows
        if self._access_time(load) == 1 or not self._nest.setting.may_pack:
            return math.inf
        is_reused = not load.axes >= self._passes.keys() and load.buffer is not self._stage.target
        if not is_reused or not tiling.can_pack(load):
            return math.inf
        if load.is_constant:
            return 0
        time = 50 + 1.5 * math.prod(span.typical for span in tiling.spans if span.axis in load.axes)
        if rows and rows.axis in load.axes:
            return time
        # One copy serves all tiles of a region, and all steps of a loop that leaves it alone.
        tiles = max(nominal(rows.axis.extent) / rows.typical, 1) if rows else 1
        setting = self._nest.setting
        return time / tiles / (1 if load.buffer.memory in setting.changing else setting.trips)
