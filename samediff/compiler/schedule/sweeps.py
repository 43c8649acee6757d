"""Turns a loop inside out if its rows never meet, as in a batch of sequences or of simulations.

A tile of rows then takes many steps in a row. Its state stays in cache, in the layout that suits
it, and no thread waits for another at each step.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from samediff.compiler.expressions import (
    Axis,
    Buffer,
    Expr,
    Load,
    Rewriter,
    loop_over,
    signed_terms,
    walk,
)
from samediff.compiler.schedule.regions import (
    MOST_BUFFERS,
    Rows,
    balance,
    can_be_rows,
    cuts_across,
    rows_of,
)
from samediff.compiler.schedule.rows import SECOND_LEVEL_CACHE
from samediff.compiler.steps import (
    Program,
    Region,
    Repeat,
    Stage,
    Sweep,
    estimated_work,
    nested_steps,
)
from samediff.graph.sizes import (
    Dim,
    Symbol,
    ceil_divide,
    max_size,
    min_size,
    nominal,
    product,
    unknowns,
)

Access = tuple[Stage, Load]

# Smaller steps gain nothing from threads. They gain from a new layout if their rows are narrow.
_LEAST_STEP_WORK = 40_000
_LEAST_NARROW_STEP_WORK = 3_000
WIDEST_NARROW_ROW = 6
_LEAST_SWEPT_WORK = 250_000
# A sweep cannot be interrupted, so a longer loop is a loop of sweeps.
_MOST_SWEPT_WORK = 1 << 28


def form_sweeps(program: Program, threads: int) -> None:
    for loop in [step for step in nested_steps(program.steps) if isinstance(step, Repeat)]:
        stages = [step for step in loop.inner() if isinstance(step, Stage) and not step.updates]
        if loop.limit is None or loop.going or len(stages) < len([*loop.inner()]):
            continue
        if not stages or not _is_heavy(loop, nominal(loop.limit)):
            continue
        if len({*loop.reads, *loop.writes}) > MOST_BUFFERS:
            continue
        seed = max(stages, key=estimated_work)
        for axis in sorted(seed.axes, key=partial(cuts_across, seed)):
            links = _Links(stages, axis.extent, threads)
            is_linked = links.follow(seed, axis) and links.follow_stacks(loop)
            if is_linked and _suits(loop, links.members, threads):
                _turn_inside_out(loop, loop.limit, links.members)
                break


def _is_heavy(loop: Repeat, steps: int) -> bool:
    work = sum(map(estimated_work, loop.inner()))
    rows = (product(copy.writes[0].shape[1:]) for copy in loop.write_back)
    is_narrow = any(1 < nominal(row) <= WIDEST_NARROW_ROW for row in rows)
    least = _LEAST_NARROW_STEP_WORK if is_narrow else _LEAST_STEP_WORK
    return work >= least and work * steps >= _LEAST_SWEPT_WORK


class _Links:
    """Finds each stage's axis for the rows, by following what the loop's stages pass each other."""

    def __init__(self, stages: Sequence[Stage], rows: Dim, threads: int) -> None:
        self._stages, self._rows, self._threads = stages, rows, threads
        # Only what the loop changes can link stages.
        self._accesses = {stage.target.memory: list[Access]() for stage in stages}
        for stage in stages:
            for x in (stage.place, *stage.loads):
                self._accesses.get(x.buffer.memory, []).append((stage, x))
        self._axes: dict[Stage, Axis] = {}
        self._layouts: dict[Buffer, Rows | None] = {}

    @property
    def members(self) -> dict[Stage, Axis]:
        return {stage: self._axes[stage] for stage in self._stages if stage in self._axes}

    def follow(self, seed: Stage, axis: Axis) -> bool:
        """Take in the stages that are linked to `seed`. False if one of them mixes rows."""
        self._axes[seed], pending = axis, [seed]
        while pending:
            stage = pending.pop()
            axis = self._axes[stage]
            if axis.extent != self._rows or not can_be_rows(stage, axis, self._threads):
                return False
            for x in (x for x in (stage.place, *stage.loads) if x.buffer.memory in self._accesses):
                memory, rows = x.buffer.memory, rows_of(x, axis)
                is_summed = x is stage.place and stage.combine == "add" and not stage.finish
                others = self._accesses[memory] if rows and memory not in self._layouts else []
                if self._layouts.setdefault(memory, rows) != rows or not (rows or is_summed):
                    return False
                for other, y in others:
                    found = next((a for a in other.axes if rows_of(y, a) == rows), None)
                    if found is None:
                        return False
                    pending += [other] * (other not in self._axes)
                    self._axes.setdefault(other, found)
        return True

    def follow_stacks(self, loop: Repeat) -> bool:
        """What is stacked may come from the tape alone, and so be linked to nothing."""
        for stage in self._stages:
            if stage not in self._axes and stage.target.memory in loop.stacks:
                axis = next((a for a in stage.axes if a.extent == self._rows), None)
                if axis is None or not self.follow(stage, axis):
                    return False
        return True


def _suits(loop: Repeat, members: dict[Stage, Axis], threads: int) -> bool:
    shared = [x for stage, axis in members.items() for x in stage.loads if axis not in x.axes]
    sizes = {x.buffer: product(a.extent for a in x.axes) * x.dtype.itemsize for x in shared}
    # These might be packed, which would have to happen between the steps.
    moving = any(x.axes and _moves(x, loop) for x in shared)
    rows = next(iter(members.values())).extent
    is_even = nominal(rows) >= threads and balance(rows, threads) >= 0.8
    fits = sum(map(nominal, sizes.values())) <= SECOND_LEVEL_CACHE // 2
    return is_even and fits and not moving and _only_add_up(loop, members)


def _moves(x: Load, loop: Repeat) -> bool:
    """Whether its place depends on the step, perhaps through an index that it looks up."""
    return any(loop.counter in unknowns(size) for node in walk([x]) for size in node.sizes)


def _only_add_up(loop: Repeat, members: dict[Stage, Axis]) -> bool:
    """Whether the other stages just add sums over the rows to state, which can wait for a sweep."""
    sums = {s.target for s, axis in members.items() if rows_of(s.place, axis) is None}
    state = {copy.reads[0]: copy.writes[0] for copy in loop.write_back if copy not in members}
    readers = Counter(buffer for step in loop.inner() for buffer in step.reads)
    others = [s for s in loop.body if isinstance(s, Stage) and s not in members]
    if any(total.pinned or not readers[total] for total in sums):
        return False
    if any(_moves(x, loop) for stage in others for x in stage.loads):
        return False
    if any(readers[new] + readers[old] > 2 for new, old in state.items()):
        return False
    return len(others) == len(state) and all(_adds_to(s, state.get(s.target), sums) for s in others)


def _adds_to(stage: Stage, old: Buffer | None, sums: set[Buffer]) -> bool:
    """Whether it is `old` plus or minus some of `sums`, at places that no data chooses."""
    terms = signed_terms(stage.value)
    loads = [(sign, x) for sign, x in terms if isinstance(x, Load) and not x.parts]
    rest = [(sign, x.buffer, x.index) for sign, x in loads if x.buffer not in sums]
    is_plain = len(loads) == len(terms) and not (stage.combine or stage.running)
    return is_plain and rest == [(1, old, stage.index)]


def _turn_inside_out(loop: Repeat, steps: Dim, members: dict[Stage, Axis]) -> None:
    stacks = {stack.memory for stack in loop.stacks}
    changing = {s.target: rows for s, axis in members.items() if (rows := rows_of(s.place, axis))}
    private = {b: replace(b, pinned=False) for b in changing if b.memory not in stacks}

    def in_private(node: Expr) -> Expr:
        if isinstance(node, Load) and node.buffer in private:
            return replace(node, buffer=private[node.buffer])
        if isinstance(node, Load) and node.buffer.base and node.buffer.base in loop.stacks:
            return replace(node, buffer=node.buffer.base, index=(loop.counter.size, *node.index))
        return node

    def copy(target: Buffer, source: Buffer, at: int) -> tuple[Stage, Axis]:
        axes, index = loop_over(target.shape)
        rows = next(axis for axis in axes if axis.size == index[at])
        return Stage(axes, target.at(index), source.at(index)), rows

    repeated = {s.rewritten(Rewriter(replace=in_private)): axis for s, axis in members.items()}
    state = [changing[step.writes[0]] for step in loop.write_back if step in members]
    entering = dict(copy(private[buffer], buffer, at) for buffer, at in state)
    leaving = dict(copy(buffer, private[buffer], at) for buffer, at in state)
    length = max_size(_MOST_SWEPT_WORK // sum((stage.work for stage in members), 1), 1)
    turn, turns = Symbol("turn", typical=0), ceil_divide(steps, length)
    start = 0 if turns == 1 else turn.size * length
    stop = min_size(start + length, steps)
    sweep = Sweep(loop.counter, start, stop, list(entering), list(leaving))
    region = Region(next(iter(members.values())).extent, entering | repeated | leaving, sweep=sweep)
    loop.body = [region, *(step for step in loop.body if step not in members)]
    loop.write_back = [step for step in loop.write_back if step not in members]
    loop.counter, loop.limit = turn, turns
