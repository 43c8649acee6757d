"""Where temporaries live: on the stack, in the arena, or in slots that grow at run time."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, field

from samediff.compiler.expressions import Buffer, Storage, substitute_tasks
from samediff.compiler.schedule.rows import LINE
from samediff.compiler.steps import Program, Repeat, Segment, Step, Swap, nested_steps
from samediff.graph.sizes import Dim, ceil_divide, nominal

# Buffers up to this size go on the stack, where LLVM can turn them into registers.
_LARGEST_ON_STACK = 256
_STACK_BUDGET = 32 << 10
_ELSEWHERE = (Storage.INPUT, Storage.STORED, Storage.CONSTANT, Storage.PRIVATE)
# The slots of a workspace that every program has.
ARENA_SLOT, SCRATCH_SLOT = 0, 1


@dataclass
class MemoryPlan:
    on_stack: set[Buffer] = field(default_factory=set)
    # Buffers of known size take turns at offsets in the arena.
    offsets: dict[Buffer, int] = field(default_factory=dict)
    arena_bytes: int = 0
    # Those whose addresses change, because they trade places.
    swapped: set[Buffer] = field(default_factory=set)
    # The others take turns in slots, which grow to the largest size that is asked of them.
    slots: dict[Buffer, int] = field(default_factory=dict)
    slot_count: int = 2
    # The buffers that need their memory just before each step.
    born: dict[Step, list[Buffer]] = field(default_factory=dict)


def room_for(nbytes: Dim) -> Dim:
    """Buffers that start at one place within a page would compete for the same cache sets."""
    return (ceil_divide(nbytes, LINE) + 5 * (nominal(nbytes) >= 4096)) * LINE


def plan_memory(program: Program) -> MemoryPlan:
    planner = _Planner(program)
    planner.block(program.all_steps, outer={program.alarm})
    return planner.plan


class _Arena:
    """Hands out ranges of bytes: from the first gap that is large enough, or else from the end."""

    def __init__(self) -> None:
        self.end = 0
        self._gaps: list[range] = []

    def take(self, size: int) -> range:
        size = int(room_for(size))
        for i, gap in enumerate(self._gaps):
            if gap.stop - gap.start >= size or gap.stop == self.end:
                taken = range(gap.start, gap.start + size)
                self._gaps[i : i + 1] = filter(None, [range(taken.stop, gap.stop)])
                break
        else:
            taken = range(self.end, self.end + size)
        self.end = max(self.end, taken.stop)
        return taken

    def give_back(self, freed: range) -> None:
        i = bisect(self._gaps, freed.start, key=lambda gap: gap.start)
        if i < len(self._gaps) and self._gaps[i].start == freed.stop:
            freed = range(freed.start, self._gaps.pop(i).stop)
        if i and self._gaps[i - 1].stop == freed.start:
            i -= 1
            freed = range(self._gaps.pop(i).start, freed.stop)
        self._gaps[i:i] = filter(None, [freed])


class _Planner:
    def __init__(self, program: Program) -> None:
        self.plan, self._threads = MemoryPlan(), program.threads
        self._arena = _Arena()
        self._ranges: dict[Buffer, range] = {}
        # Buffers that exchange their memory must all live for as long as one of them does.
        self._partners: dict[Buffer, list[Buffer]] = {}
        for swap in (step for step in nested_steps(program.all_steps) if isinstance(step, Swap)):
            pair = (swap.source.memory, swap.target.memory)
            group = list(dict.fromkeys(x for b in pair for x in self._partners.get(b, [b])))
            self._partners.update(dict.fromkeys(group, group))
        self.plan.swapped.update(self._partners)
        # Running out of memory must not leave only some variables updated.
        commit = list(_flattened(program.commit))
        self._allocated_at = dict.fromkeys(commit, commit[0]) if commit else {}
        # The steps with segments inside, and the buffers that more than one function touches.
        self._cut = {step for step in nested_steps(program.all_steps) if _has_segments(step)}
        self._crossing: set[Buffer] = set()
        self._stack_bytes = 0
        # The estimated capacity of each slot that is free.
        self._free: dict[int, int] = {}
        self._capacity: dict[int, int] = {}

    def block(self, steps: Sequence[Step], outer: set[Buffer]) -> None:
        segments = _flattened(steps)
        steps, touching = list(segments), dict[Buffer, list[Step]]()
        first_use = {b: step for step in reversed(steps) for b in (*step.writes, *step.reads)}
        for step in steps:
            touched = (x for b in (*step.writes, *step.reads) for x in self._partners.get(b, [b]))
            for buffer in dict.fromkeys(touched):
                if buffer not in outer and buffer.storage not in _ELSEWHERE:
                    touching.setdefault(buffer, []).append(step)
        dying: dict[Step, list[Buffer]] = {}
        outlasting = {step: _outlasting(step) for step in steps if step.blocks}
        for buffer, (first, *later) in touching.items():
            if later or not first.blocks or buffer in outlasting[first]:
                # A partner's size may not be known before it is used itself.
                start = first_use.get(buffer, first)
                birth = self._allocated_at.get(start, start)
                self.plan.born.setdefault(birth, []).append(buffer)
                users = [birth, first, *later]
                if len({segments[step] for step in users}) > 1 or not self._cut.isdisjoint(users):
                    self._crossing.add(buffer)
                dying.setdefault([first, *later][-1], []).append(buffer)
        own = [buffer for buffers in dying.values() for buffer in buffers]
        outer.update(own)
        for step in steps:
            for buffer in self.plan.born.get(step, ()):
                self._place(buffer)
            inner = [[*step.inner()]] if isinstance(step, Repeat) else step.blocks
            for block in inner:
                self.block(block, outer)
            for buffer in dying.get(step, ()):
                if buffer.storage is Storage.PREPARED:
                    continue
                if buffer in self._ranges:
                    self._arena.give_back(self._ranges.pop(buffer))
                elif (slot := self.plan.slots.get(buffer)) is not None:
                    self._free[slot] = self._capacity[slot]
        outer.difference_update(own)

    def _place(self, buffer: Buffer) -> None:
        if buffer.storage is Storage.OUTPUT or buffer in self.plan.on_stack:
            return
        nbytes = substitute_tasks(buffer.nbytes, self._threads)
        if buffer.storage is Storage.GROWING or not isinstance(nbytes, int):
            self._give_slot(buffer)
        elif self._fits_stack(buffer):
            self._stack_bytes += nbytes
            self.plan.on_stack.add(buffer)
        else:
            self._ranges[buffer] = self._arena.take(nbytes)
            self.plan.offsets[buffer] = self._ranges[buffer].start
            self.plan.arena_bytes = self._arena.end

    def _fits_stack(self, buffer: Buffer) -> bool:
        nbytes, is_kept = buffer.nbytes, buffer.storage is Storage.PREPARED
        if (
            not isinstance(nbytes, int)
            or is_kept
            or buffer in self._partners
            or buffer in self._crossing
        ):
            return False
        return nbytes <= (_LARGEST_ON_STACK if self._stack_bytes < _STACK_BUDGET else 8)

    def _give_slot(self, buffer: Buffer) -> None:
        plan, nbytes = self.plan, buffer.nbytes
        need = max(nominal(nbytes), 1)
        # Of the slots of about the right size, the last freed is the likeliest to be in cache.
        fitting = (s for s, size in reversed(self._free.items()) if need / 4 <= size <= 4 * need)
        slot = next(fitting, plan.slot_count)
        self._free.pop(slot, None)
        plan.slot_count = max(plan.slot_count, slot + 1)
        plan.slots[buffer] = slot
        self._capacity[slot] = max(self._capacity.get(slot, 0), need)


def _has_segments(step: Step) -> bool:
    return any(isinstance(inner, Segment) for inner in nested_steps([step]))


def _flattened(steps: Sequence[Step]) -> dict[Step, Step | None]:
    """The steps of a block in order, each with the segment that it is in."""
    found: dict[Step, Step | None] = {}
    for step in steps:
        found |= dict.fromkeys(step.steps, step) if isinstance(step, Segment) else {step: None}
    return found


def _outlasting(step: Step) -> set[Buffer]:
    """What must outlast the passes of a loop's or a branch's body, even if nothing else uses it."""
    if isinstance(step, Repeat):
        return set(step.stacks)
    outputs = {b for b in (*step.writes, *step.reads) if b.storage is Storage.OUTPUT}
    sides = [{b for inner in side for b in inner.writes} for side in step.blocks]
    return outputs | set.intersection(*sides) if len(sides) > 1 else outputs
