"""Runs light stages over the same points in one loop, so that their values stay in registers.

Elementary functions keep loops of their own. They would lose more by waiting than they gain.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from samediff.compiler.expressions import Axis, Buffer, Expr, Load, Rewriter
from samediff.compiler.schedule.nest import Setting
from samediff.compiler.schedule.rows import row_span
from samediff.compiler.schedule.search import choose_tiling
from samediff.compiler.schedule.tiling import is_function
from samediff.compiler.steps import (
    Program,
    Region,
    Stage,
    Step,
    all_stages,
    nested_blocks,
    nested_steps,
)
from samediff.compiler.target import Target

# Beyond these, values and addresses would no longer fit the registers.
_MOST_WEIGHT = 120
_MOST_BUFFERS = 12
_MOST_REDUCTIONS = 4
# How many loops a stage may move ahead of.
_FARTHEST_MOVE = 6


def jam_stages(program: Program, target: Target) -> None:
    jammer, steps = _Jammer(program, target), list(nested_steps(program.steps))
    for block in nested_blocks(program.steps):
        block[:] = jammer.jammed(dict.fromkeys(block), None)
    for region in (step for step in steps if isinstance(step, Region) and not step.splits):
        members, sweep = region.members, region.sweep
        entering = {stage: members.pop(stage) for stage in sweep.entering} if sweep else {}
        leaving = {stage: members.pop(stage) for stage in sweep.leaving} if sweep else {}
        region.members = entering | jammer.jammed(members, region) | leaving


class _Jammer:
    def __init__(self, program: Program, target: Target) -> None:
        self._target, self._threads = target, program.threads
        # What other kinds of steps read is pinned.
        self._readers = Counter(b for stage in all_stages(program) for b in {*stage.reads})

    def jammed[S: Step, A: Axis | None](
        self, steps: dict[S, A], region: Region | None
    ) -> dict[S | Stage, A]:
        """`steps` come with their axes for the rows."""
        runs: list[_Run] = []
        for step, rows in steps.items():
            if not _join_earlier(step, rows, runs[: -_FARTHEST_MOVE - 1 : -1]):
                runs.append(_Run(step, rows))
        done: dict[Any, A] = {}
        for run in runs:
            joint = self._joint(run, region) if len(run.steps) > 1 else None
            done |= {joint: steps[run.steps[0]]} if joint else {s: steps[s] for s in run.steps}
        return done

    def _joint(self, run: _Run, region: Region | None) -> Stage | None:
        """One stage for the whole run, unless that would be slower."""
        host = next((stage for stage in reversed(run.aligned) if stage.combine), run.aligned[-1])
        inside = Counter(buffer for step in run.steps for buffer in {*step.reads})
        loaded = {buffer for stage in run.aligned for buffer in stage.reads}

        def is_needed(target: Buffer) -> bool:
            is_read = target in loaded or self._readers[target] > inside[target]
            return is_read or target.pinned or target.base is not None

        riders = [stage for stage in run.aligned if stage is not host and is_needed(stage.target)]
        joint = replace(host, riders=riders, ops=[op for stage in run.aligned for op in stage.ops])
        joint.is_helper = all(stage.is_helper for stage in run.aligned)
        tilings = [stage.tiling for stage in run.aligned if stage.tiling]
        rows = row_span(region, run.rows, self._threads) if region and run.rows else None
        setting = Setting(self._target, tilings[0].code_price, may_pack=False)
        joint.tiling = choose_tiling(joint, setting, rows)
        return joint if joint.tiling.cost < sum(tiling.cost for tiling in tilings) else None


def _join_earlier(step: Step, rows: Axis | None, latest_first: Sequence[_Run]) -> bool:
    if not isinstance(step, Stage) or not _is_light(step):
        return False
    for run in latest_first:
        if run.take(step, rows):
            return True
        if not all(_are_independent(step, other) for other in run.steps):
            break
    return False


def _are_independent(stage: Stage, other: Step) -> bool:
    if not isinstance(other, Stage):
        return False
    touched = {*other.reads, *other.writes}
    return touched.isdisjoint(stage.writes) and {*other.writes}.isdisjoint(stage.reads)


def _is_light(stage: Stage) -> bool:
    """Whether it is arithmetic that goes once over its points, in vectors, to fixed places."""
    tiling = stage.tiling
    assert tiling is not None
    if not tiling.has_loops or tiling.lanes == 1 or any(map(is_function, stage.nodes)):
        return False
    has_panels = any(x.buffer.panel for x in (stage.place, *stage.loads))
    if has_panels or stage.ordered_axes or stage.alarm or stage.place.parts:
        return False
    # A packed copy is indexed by the loop that axes were merged into, so it needs that very loop.
    merged = [{span.axis, *span.merged} for span in tiling.spans]
    if any(axes & x.axes not in (axes, set()) for axes in merged for x in stage.loads):
        return False
    if not stage.reduced_axes:
        return not (stage.combine or stage.updates or stage.finish)
    return not stage.sums_products or all(x.axes == {*stage.axes} for x in stage.loads)


def _outline(stage: Stage, rows: Axis | None) -> list[object]:
    tiling = stage.tiling
    assert tiling is not None
    return [tiling.lanes, *((a.extent, a is rows, a is tiling.vector) for a in stage.axes)]


class _Run:
    """Steps that could be one. `aligned` are the same over the axes of the first."""

    def __init__(self, first: Any, rows: Axis | None) -> None:
        self.steps, self.rows = [first], rows
        self.aligned: list[Stage] = [first] if isinstance(first, Stage) and _is_light(first) else []

    def take(self, stage: Stage, rows: Axis | None) -> bool:
        if not self.aligned or _outline(stage, rows) != _outline(self.aligned[0], self.rows):
            return False
        axes = self.aligned[0].axes
        moved = stage.rewritten(Rewriter({old: new.size for old, new in zip(stage.axes, axes)}))
        passed = {x: value for x in moved.loads if (value := self._stored_at(x))}
        loads = [x for x in moved.loads if x not in passed]
        rewrite = Rewriter()
        rewrite.done.update(passed.items())
        new = replace(moved.rewritten(rewrite), axes=axes)
        is_safe = all(_can_follow(new, loads, earlier) for earlier in self.aligned)
        if not is_safe or not _fit([*self.aligned, new]):
            return False
        self.steps.append(stage)
        self.aligned.append(new)
        return True

    def _stored_at(self, load: Load) -> Expr | None:
        writers = (s for s in self.aligned if not s.combine and _is_same_place(s.place, load))
        return None if load.guard else next((stage.value for stage in writers), None)


def _fit(stages: Sequence[Stage]) -> bool:
    reductions = [(s.reduced_axes, s.combine, s.value.dtype) for s in stages if s.combine]
    weight = sum(node.weight for node in {node for stage in stages for node in stage.nodes})
    buffers = {buffer for stage in stages for buffer in (*stage.reads, *stage.writes)}
    are_alike = len({*reductions}) <= 1 and len(reductions) <= _MOST_REDUCTIONS
    return are_alike and weight <= _MOST_WEIGHT and len(buffers) <= _MOST_BUFFERS


def _can_follow(later: Stage, loads: Sequence[Load], earlier: Stage) -> bool:
    """At each point all loads come before all stores. So only a load may be overwritten, and only
    at its own point."""
    place = later.place
    return all(_are_apart(earlier.place, x) for x in (place, *loads)) and all(
        _are_apart(place, x) or (_is_same_place(place, x) and not later.combine)
        for x in earlier.loads
    )


def _is_same_place(a: Load, b: Load) -> bool:
    return a.buffer.memory is b.buffer.memory and a.dtype == b.dtype and a.offset == b.offset


def _are_apart(a: Load, b: Load) -> bool:
    fixed = ((i, j) for i, j in zip(a.index, b.index) if isinstance(i, int) and isinstance(j, int))
    differ = a.buffer is b.buffer and any(i != j for i, j in fixed)
    return differ or a.buffer.memory is not b.buffer.memory
