"""Settles the order of steps, the size of tiles, the layout of buffers, and each stage's loops."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import groupby

from samediff.compiler.expressions import Axis, Buffer, Storage
from samediff.compiler.schedule.nest import Setting
from samediff.compiler.schedule.pace import set_paces
from samediff.compiler.schedule.packing import Pack, with_packs
from samediff.compiler.schedule.regions import (
    LEAST_WORK,
    form_regions,
    row_position,
    scatters_long_rows,
)
from samediff.compiler.schedule.rows import (
    FIRST_LEVEL_CACHE,
    SECOND_LEVEL_CACHE,
    cut_rows,
    hold_one_tile,
    row_bytes,
    row_span,
)
from samediff.compiler.schedule.search import choose_tiling
from samediff.compiler.schedule.sharing import by_owner, split_members, sum_by_task
from samediff.compiler.schedule.tiling import Tiling
from samediff.compiler.steps import (
    Once,
    Program,
    Region,
    Repeat,
    Stage,
    Step,
    estimated_work,
    nested_steps,
    symbols_of,
)
from samediff.compiler.target import Target
from samediff.graph.sizes import NOMINAL_SIZE, nominal

# To be worth compiling, 1% more code must save this many percent of the running time.
_CODE_TRADE_OFF = 0.15
_TYPICAL_INSTRUCTIONS = 60
# Loading LLVM and linking take as long as compiling this many stages.
_FIXED_STAGES = 30
# For code that runs only once, an instruction takes as long to compile as this many to run.
_RUN_ONCE_PRICE = 50_000
# The most bytes, over all tasks, of an operand that each task packs for itself.
_MOST_PACKED_ANEW = 1 << 19


def schedule(program: Program, target: Target, threads: int) -> None:
    program.threads = threads
    scheduler = Scheduler(program, target, threads)
    for block in program.blocks:
        block[:] = scheduler.block(block, scheduler.setting)
    if scheduler.once.steps:
        program.steps.insert(0, scheduler.once)


def _trips(step: Step) -> int:
    if not isinstance(step, Repeat):
        return 1
    return NOMINAL_SIZE if step.limit is None else max(min(nominal(step.limit), 1 << 20), 1)


def _total_work(steps: Sequence[Step]) -> int:
    return sum(
        _trips(s) * _total_work([*s.inner()]) if s.blocks else nominal(s.work) for s in steps
    )


class Scheduler:
    def __init__(self, program: Program, target: Target, threads: int) -> None:
        self._target, self._threads = target, threads
        plain = (step for step in nested_steps(program.all_steps) if not step.blocks)
        steps = [x for step in plain for x in (step.stages if isinstance(step, Region) else [step])]
        self._touches = Counter(buffer for step in steps for buffer in {*step.reads, *step.writes})
        self.once = Once([])
        self._packs: set[Buffer] = set()
        time = _total_work(program.all_steps) / (target.vector_bytes / 4) + 20 * len(steps)
        price = _CODE_TRADE_OFF * time / (_TYPICAL_INSTRUCTIONS * (len(steps) + _FIXED_STAGES))
        self.setting = Setting(target, price)

    def block(self, steps: Sequence[Step], setting: Setting) -> list[Step]:
        formed = form_regions(steps, self._threads)
        for _, run in groupby(formed, lambda step: step.defines_sizes):
            set_paces({s: self._local_buffers(s) for s in run if isinstance(s, Region)})
        return [done for step in formed for done in self._step(step, setting)]

    def _step(self, step: Step, setting: Setting) -> list[Step]:
        if isinstance(step, Region):
            return self._region(step, setting)
        if isinstance(step, Stage):
            return self._stage(step, setting)
        if isinstance(step, Repeat):
            setting = setting.within(_trips(step), step)
        for block in step.blocks:
            block[:] = self.block(block, setting)
        return [*self._hoisted(step), step] if isinstance(step, Repeat) else [step]

    def _stage(self, stage: Stage, setting: Setting) -> list[Step]:
        if scatters_long_rows(stage) and estimated_work(stage) >= LEAST_WORK:
            region = by_owner(stage)
            (guarded,) = region.members
            guarded.tiling = choose_tiling(guarded, setting)
            return [region]
        packs, stage = with_packs(stage, choose_tiling(stage, setting), {})
        return [*self._packing(packs, setting), stage]

    def _packing(self, packs: Sequence[Pack], setting: Setting) -> list[Step]:
        each_call = []
        for pack in packs:
            if pack.is_constant:
                pack.target.storage = Storage.PREPARED
                self.once.steps += self._stage(pack, Setting(self._target, _RUN_ONCE_PRICE))
            else:
                self._packs.add(pack.target)
                each_call += self.block([pack], setting)
        return each_call

    def _hoisted(self, loop: Repeat) -> list[Step]:
        """Take out the packing of what the loop does not change."""
        if any(step.defines_sizes for step in loop.body):
            return []
        changing = set(loop.writes)
        packs = (step for step in loop.body if step.writes and self._packs.issuperset(step.writes))
        invariant = [
            s for s in packs if changing.isdisjoint(s.reads) and loop.counter not in symbols_of(s)
        ]
        loop.body[:] = [step for step in loop.body if step not in invariant]
        return invariant

    def _region(self, region: Region, setting: Setting) -> list[Step]:
        members = dict(region.members)
        summed = [s for s, axis in members.items() if row_position(s.place, axis) is None]
        totals = [sum_by_task(region, stage) for stage in summed]
        inside = setting.within(nominal(region.passes), region) if region.sweep else setting
        tilings = self._choose_layout(region, inside)
        shared: list[Pack] = []
        made: dict[Hashable, Pack] = {}
        region.members = {}
        for (stage, axis), tiling in zip(members.items(), tilings):
            packs, stage = with_packs(stage, tiling, made, axis)
            for pack in packs:
                if (rows := pack.origin.get(axis)) is None:
                    if self._suits_each_task(pack, setting):
                        pack.target.storage = Storage.PRIVATE
                        region.setup.append(pack)
                    else:
                        shared.append(pack)
                    continue
                hold_one_tile(region, pack.target, pack.axes.index(rows))
                pack.tiling = self._member_tiling(region, pack, rows, inside)
                region.members[pack] = rows
            region.members[stage] = axis
        if self._threads > 1 and not isinstance(region.rows, int):
            split_members(region)
        for stage in region.setup:
            stage.tiling = choose_tiling(stage, setting)
        self._touches.update(total.target for total in totals)
        return [*self._packing(shared, setting), region, *self.block(totals, setting)]

    def _suits_each_task(self, pack: Pack, setting: Setting) -> bool:
        """Making a small copy takes less time than fetching it from the core that made it."""
        nbytes = pack.target.nbytes
        most = max(FIRST_LEVEL_CACHE, _MOST_PACKED_ANEW // self._threads)
        is_lasting = setting.trips > 1 and setting.changing.isdisjoint(pack.reads)
        return isinstance(nbytes, int) and nbytes <= most and not (is_lasting or pack.is_constant)

    def _member_tiling(self, region: Region, stage: Stage, axis: Axis, setting: Setting) -> Tiling:
        rows = row_span(region, axis, self._threads)
        tiles = max(nominal(region.rows) / rows.typical, 1)
        return choose_tiling(stage, replace(setting, code_price=setting.code_price / tiles), rows)

    def _choose_layout(self, region: Region, setting: Setting) -> list[Tiling]:
        """Hold temporaries with their rows outermost, or innermost if vectors then fill better."""
        local = self._local_buffers(region)
        heaviest = max(region.members, key=estimated_work)
        lanes = self._target.vector_bytes // max(4, heaviest.value.dtype.itemsize)
        orders = {buffer: [i for i in buffer.order if i != at] for buffer, at in local.items()}

        def arrange(rows_last: bool) -> None:
            for buffer, at in local.items():
                buffer.order = (*orders[buffer], at) if rows_last else (at, *orders[buffer])
            cut_rows(region, self._threads, lanes, rows_last)
            for buffer, at in local.items():
                hold_one_tile(region, buffer, at)

        def tiled(rows_last: bool, limit: float) -> tuple[float, list[Tiling]]:
            """The cost of a row, and the tilings. It gives up once the cost is above `limit`."""
            arrange(rows_last)
            rows = row_span(region, Axis(region.rows), self._threads).typical
            spills = rows * nominal(row_bytes(region)) > SECOND_LEVEL_CACHE
            cost, tilings, scale = 0.0, [], (1.15 + spills if rows_last else 1) / rows
            for stage, axis in region.members.items():
                tilings.append(self._member_tiling(region, stage, axis, setting))
                if (cost := cost + scale * (tilings[-1].cost + 30)) > limit:
                    break
            return cost, tilings

        cost, tilings = tiled(rows_last=False, limit=math.inf)
        has_vectors_of_rows = nominal(region.rows) >= lanes * self._threads
        if has_vectors_of_rows and _wastes_lanes(region, tilings, lanes, self._threads):
            other_cost, other_tilings = tiled(rows_last=True, limit=cost)
            if other_cost < cost:
                return other_tilings
            arrange(rows_last=False)
        return tilings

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


def _wastes_lanes(region: Region, tilings: Sequence[Tiling], lanes: int, threads: int) -> bool:
    """Whether the loops cost much more than their work would in full vectors."""
    rows = row_span(region, Axis(region.rows), threads).typical
    has_temporaries = any(s.target.window and len(s.target.shape) > 1 for s in region.members)
    ideal = nominal(region.work_of_pass) / max(nominal(region.rows), 1) * rows / lanes
    return has_temporaries and sum(tiling.cost for tiling in tilings) > 1.2 * ideal
