"""Where temporaries live: on the stack, or in slots of the workspace that they take turns in."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from samediff.compiler.expressions import Buffer, Storage, estimate
from samediff.compiler.steps import Program, Region, Repeat, Step, Swap, nested_steps
from samediff.graph.sizes import Dim

# Buffers up to this size go on the stack, where LLVM can turn them into registers.
_LARGEST_ON_STACK = 256
_STACK_BUDGET = 32 << 10


@dataclass
class MemoryPlan:
    on_stack: set[Buffer] = field(default_factory=set)
    # A slot grows to the largest size that is asked of it, and stays for later calls.
    slots: dict[Buffer, int] = field(default_factory=dict)
    slot_count: int = 0
    # The buffers that need their memory just before each step.
    born: dict[Step, list[Buffer]] = field(default_factory=dict)


def share_tiles(program: Program) -> None:
    """Within a region, a tile takes the memory of one that is finished with, and still in cache.

    Only tiles of one size share, since each task must keep to its own part.
    """
    for region in (step for step in nested_steps(program.all_steps) if isinstance(step, Region)):
        last_use = {b: stage for stage in region.members for b in (*stage.writes, *stage.reads)}
        free: dict[Dim, list[Buffer]] = {}
        placed: set[Buffer] = set()
        for stage in region.members:
            tiles = [
                b for b in dict.fromkeys(x.buffer for x in (stage.place, *stage.loads)) if b.window
            ]
            for tile in tiles:
                if tile not in placed and free.get(tile.nbytes):
                    tile.base = free[tile.nbytes].pop()
                placed.add(tile)
            for tile in tiles:
                if last_use[tile] is stage:
                    free.setdefault(tile.nbytes, []).append(tile.memory)


def plan_memory(program: Program) -> MemoryPlan:
    planner = _Planner(
        [s for s in nested_steps(program.all_steps) if isinstance(s, Swap)], program.commit
    )
    planner.block(program.all_steps, outer={program.alarm})
    return planner.plan


class _Planner:
    def __init__(self, swaps: Sequence[Swap], commit: Sequence[Step]) -> None:
        self.plan = MemoryPlan()
        # Buffers that exchange their memory must all live for as long as one of them does.
        self._partners: dict[Buffer, list[Buffer]] = {}
        for swap in swaps:
            pair = (swap.source.memory, swap.target.memory)
            group = list(dict.fromkeys(x for b in pair for x in self._partners.get(b, [b])))
            self._partners.update(dict.fromkeys(group, group))
        # Running out of memory must not leave only some variables updated.
        self._allocated_at = dict.fromkeys(commit, commit[0]) if commit else {}
        self._stack_bytes = 0
        # The estimated capacity of each slot that is free.
        self._free: dict[int, int] = {}
        self._capacity: dict[int, int] = {}

    def block(self, steps: Sequence[Step], outer: set[Buffer]) -> None:
        touching: dict[Buffer, list[Step]] = {}
        for step in steps:
            touched = (x for b in (*step.writes, *step.reads) for x in self._partners.get(b, [b]))
            for buffer in dict.fromkeys(touched):
                if buffer not in outer and buffer.storage not in (Storage.INPUT, Storage.STORED):
                    touching.setdefault(buffer, []).append(step)
        dying: dict[Step, list[Buffer]] = {}
        for buffer, (first, *later) in touching.items():
            if later or not first.blocks or _belongs_outside(buffer, first):
                self.plan.born.setdefault(self._allocated_at.get(first, first), []).append(buffer)
                dying.setdefault([first, *later][-1], []).append(buffer)
        visible = outer.union(*dying.values())
        for step in steps:
            for buffer in self.plan.born.get(step, ()):
                self._place(buffer)
            inner = [[*step.inner()]] if isinstance(step, Repeat) else step.blocks
            for block in inner:
                self.block(block, visible)
            for buffer in dying.get(step, ()):
                if (slot := self.plan.slots.get(buffer)) is not None:
                    self._free[slot] = self._capacity[slot]

    def _place(self, buffer: Buffer) -> None:
        plan, nbytes = self.plan, buffer.nbytes
        if buffer.storage is Storage.OUTPUT or buffer in plan.on_stack:
            return
        small = (
            buffer.storage is Storage.TEMPORARY
            and isinstance(nbytes, int)
            and nbytes <= _LARGEST_ON_STACK
        )
        if (
            small
            and buffer not in self._partners
            and (self._stack_bytes < _STACK_BUDGET or int(nbytes) <= 8)
        ):
            self._stack_bytes += int(nbytes)
            plan.on_stack.add(buffer)
            return
        need = max(estimate(nbytes), 1)
        # Of the slots of about the right size, the last freed is the likeliest to be in cache.
        fitting = (s for s, size in reversed(self._free.items()) if need / 4 <= size <= 4 * need)
        slot = next(fitting, plan.slot_count)
        self._free.pop(slot, None)
        plan.slot_count = max(plan.slot_count, slot + 1)
        plan.slots[buffer] = slot
        self._capacity[slot] = max(self._capacity.get(slot, 0), need)


def _belongs_outside(buffer: Buffer, step: Step) -> bool:
    """Whether a buffer that only one loop or branch touches must outlast the passes of its body."""
    if not isinstance(step, Repeat):
        return buffer.storage is Storage.OUTPUT or (
            len(step.blocks) > 1
            and all(any(buffer in inner.writes for inner in side) for side in step.blocks)
        )
    return buffer in step.stacks
