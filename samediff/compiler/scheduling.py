"""Settles the order of steps, the size of tiles, the layout of buffers, and each stage's loops."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

from samediff.compiler.expressions import Apply, Axis, Buffer, Constant, Load, Window, estimate
from samediff.compiler.lowering import loop_over
from samediff.compiler.packing import Pack, with_packs
from samediff.compiler.regions import form_regions, row_position
from samediff.compiler.steps import Program, Region, Repeat, Stage, Step, nested_steps, symbols_of
from samediff.compiler.target import Target
from samediff.compiler.tiling import Span, Tiling, choose_tiling
from samediff.graph.dtypes import FLOAT32, FLOAT64
from samediff.graph.sizes import Dim, max_size, product
from samediff.ops.primitives.reduction import identity_of

# The bytes that a tile's rows should take: little enough for the first-level cache, unless each
# tile also reads data that all rows share; then enough to pay for that, within the second level.
_SMALL_TILE = 32 << 10
_LARGE_TILE = 512 << 10


def schedule(program: Program, target: Target, threads: int) -> None:
    scheduler = Scheduler(program, target, threads)
    for block in (program.steps, program.write_back):
        block[:] = scheduler.block(block)


class Scheduler:
    def __init__(self, program: Program, target: Target, threads: int) -> None:
        self._target, self._threads = target, threads
        steps = nested_steps([*program.steps, *program.write_back])
        self._touches = Counter(b for s in steps if not s.blocks for b in {*s.reads, *s.writes})
        self._packs: set[Buffer] = set()

    def block(self, steps: Sequence[Step]) -> list[Step]:
        return [done for step in form_regions(steps, self._threads) for done in self._step(step)]

    def _step(self, step: Step) -> list[Step]:
        if isinstance(step, Region):
            return self._region(step)
        if isinstance(step, Stage):
            packs, stage = with_packs(step, choose_tiling(step, self._target), self._target)
            return [*self._packing(packs), stage]
        for block in step.blocks:
            block[:] = self.block(block)
        return [*self._hoisted(step), step] if isinstance(step, Repeat) else [step]

    def _packing(self, packs: Sequence[Pack]) -> list[Step]:
        self._packs.update(pack.target for pack in packs)
        return [step for pack in packs for step in self.block([pack])]

    def _hoisted(self, loop: Repeat) -> list[Step]:
        """Take out the packing of what the loop does not change."""
        changing = set(loop.writes)
        invariant = [
            step
            for step in loop.body
            if step.writes and self._packs.issuperset(step.writes) and changing.isdisjoint(step.reads)
            and loop.counter not in symbols_of(step)
            and not any(other.defines_sizes for other in loop.body)
        ]  # fmt: skip
        loop.body[:] = [step for step in loop.body if step not in invariant]
        return invariant

    def _region(self, region: Region) -> list[Step]:
        totals = [total for stage in list(region.members) if (total := _sum_by_task(region, stage))]
        local = self._local_buffers(region)
        tilings = self._choose_layout(region, local)
        shared: list[Pack] = []
        members, region.members = region.members, {}
        for (stage, axis), tiling in zip(members.items(), tilings):
            packs, stage = with_packs(stage, tiling, self._target)
            for pack in packs:
                rows = pack.origin.get(axis)
                if rows is None:
                    shared.append(pack)
                    continue
                pack.target.window = _window(region, row_position(pack.place, rows))
                pack.tiling = choose_tiling(pack, self._target, _row_span(region, rows))
                region.members[pack] = rows
            region.members[stage] = axis
        for stage in region.setup:
            stage.tiling = choose_tiling(stage, self._target)
        for total in totals:
            total.tiling = choose_tiling(total, self._target, _task_span(total, self._threads))
        return [*self._packing(shared), region, *totals]

    def _local_buffers(self, region: Region) -> dict[Buffer, int]:
        """What only the region touches, with the position of its rows."""
        touches = Counter(b for stage in region.members for b in {*stage.reads, *stage.writes})
        return {
            stage.target: at
            for stage, axis in region.members.items()
            if not stage.target.pinned
            and touches[stage.target] == self._touches[stage.target]
            and (at := row_position(stage.place, axis)) is not None
        }

    def _choose_layout(self, region: Region, local: dict[Buffer, int]) -> list[Tiling]:
        """Lay temporaries out with their rows outermost, or innermost if vectors then fill better."""
        lanes = self._target.vector_bytes // min(
            (b.dtype.itemsize for b in local if b.dtype.itemsize >= 4), default=4
        )
        options = [False]
        narrow = any(
            1 < estimate(n) < 16 * lanes for b, at in local.items() for n in b.shape[at + 1 :][-1:]
        )
        if narrow and estimate(region.rows) >= lanes * self._threads:
            options.append(True)

        def cost(rows_last: bool) -> float:
            tilings[:] = self._tile(region, local, rows_last, lanes)
            per_tile = sum(tiling.cost + 30 for tiling in tilings)
            spills = estimate(region.tile * _row_bytes(region)) > 2 * _LARGE_TILE
            return (
                per_tile
                / _typical_rows(region, self._threads)
                * (1.15 + spills if rows_last else 1)
            )

        tilings: list[Tiling] = []
        best = min(options, key=cost)
        if best != options[-1]:
            cost(best)
        return tilings

    def _tile(
        self, region: Region, local: dict[Buffer, int], rows_last: bool, lanes: int
    ) -> list[Tiling]:
        """Set the layout and the tile size, and choose each member's loops for them."""
        # The tile size and the loops depend on each other. Trying a generous tile breaks the circle.
        share = max(estimate(region.rows) // self._threads, 1)
        region.quantum = min(4 * lanes, 1 << share.bit_length() - 1)
        for _ in range(2):
            region.tile = _tile_rows(region)
            for buffer, at in local.items():
                others = tuple(i for i in range(len(buffer.shape)) if i != at)
                buffer.order = (*others, at) if rows_last else (at, *others)
                buffer.window = _window(region, at)
            tilings = [
                choose_tiling(stage, self._target, _row_span(region, axis, self._threads))
                for stage, axis in region.members.items()
            ]
            widths = (t.width(axis) for t, axis in zip(tilings, region.members.values()))
            quantum, region.quantum = (
                region.quantum,
                min(region.quantum, 1 << max(widths).bit_length() - 1),
            )
            if quantum == region.quantum:
                break
        return tilings


def _window(region: Region, axis: int | None) -> Window:
    assert axis is not None
    return Window(axis, region.first.size, region.tile, region.task.size, region.tasks.size)


def _typical_rows(region: Region, threads: int) -> int:
    share = -(-estimate(region.rows) // (threads * region.quantum)) * region.quantum
    return max(min(estimate(region.tile), share, estimate(region.rows)), 1)


def _row_span(region: Region, axis: Axis, threads: int = 1) -> Span:
    multiple = math.gcd(region.quantum, region.rows) if isinstance(region.rows, int) else 1
    most = region.tile if isinstance(region.tile, int) else None
    return Span(
        axis, region.first.size, region.last.size, multiple, _typical_rows(region, threads), most
    )


def _task_span(total: Stage, threads: int) -> Span:
    return Span(total.axes[0], 0, total.axes[0].extent, 1, threads, threads)


def _bytes_by_buffer(region: Region, with_rows: bool) -> dict[Buffer, Dim]:
    """What one row touches of each buffer, or else what all rows touch alike."""
    found: dict[Buffer, Dim] = {}
    for stage, axis in region.members.items():
        for x in (stage.place, *stage.loads):
            if (axis in x.axes) == with_rows:
                at = row_position(x, axis)
                extents = [a.extent for a in x.axes if a is not axis]
                whole = [n for i, n in enumerate(x.buffer.shape) if i != at]
                fewest = min(product(extents), product(whole), key=estimate)
                found.setdefault(x.buffer, fewest * x.dtype.itemsize)
    return found


def _row_bytes(region: Region) -> Dim:
    """A row's buffers are not all needed at once, so only the few largest count."""
    largest = sorted(_bytes_by_buffer(region, with_rows=True).values(), key=estimate)[-3:]
    return sum(largest, 0) if largest else 1


def _tile_rows(region: Region) -> Dim:
    shared = sum(map(estimate, _bytes_by_buffer(region, with_rows=False).values()))
    budget = min(max(_SMALL_TILE, 4 * shared), _LARGE_TILE * (1 + 2 * (shared > 2 * _LARGE_TILE)))
    count = max_size(budget // (region.quantum * _row_bytes(region)), 1)
    if isinstance(count, int):
        count = 1 << count.bit_length() - 1
        if isinstance(region.rows, int):
            count = min(count, -(-region.rows // region.quantum))
    return region.quantum * count


def _sum_by_task(region: Region, stage: Stage) -> Stage | None:
    """Make a stage that reduces over the rows add to its task's own copy; give their total."""
    axis, target, combine = region.members[stage], stage.target, stage.combine
    if row_position(stage.place, axis) is not None:
        return None
    assert combine is not None
    is_product = (
        isinstance(stage.value, Apply)
        and len(stage.reduced_axes) < len(stage.axes)
        and stage.value.op == "multiply"
    )
    wide = (
        FLOAT64 if target.dtype == FLOAT32 and combine == "add" and not is_product else target.dtype
    )
    parts = Buffer(wide, (region.tasks.size, *target.shape), pinned=True)
    axes, index = loop_over(target.shape)
    start = Constant(wide, identity_of(combine, wide))
    region.setup.append(Stage(axes, Load(wide, parts, (region.task.size, *index)), start))
    (task, *rest), index = loop_over(parts.shape)
    total = Stage(
        (task, *rest),
        Load(target.dtype, target, index[1:]),
        Load(wide, parts, index),
        combine,
        stage.updates,
    )
    stage.place, stage.updates = Load(wide, parts, (region.task.size, *stage.index)), True
    return total
