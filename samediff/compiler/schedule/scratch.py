"""Lays out the memory that each task of a region has to itself.

A core fetches ahead of what it reads, and would take lines that the next task is writing. So all
of a task's buffers lie together, and far from those of the others.
"""

from samediff.compiler.expressions import Buffer, Storage
from samediff.compiler.schedule.memory import room_for
from samediff.compiler.schedule.rows import LINE
from samediff.compiler.steps import Program, Region, nested_steps
from samediff.graph.sizes import Dim, nominal

_SHORTEST_GAP = 2 << 10
_LONGEST_GAP = 64 << 10


def gap_after(nbytes: Dim) -> int:
    """The larger a task's part, the longer the strides that the core may be fetching ahead by."""
    return min(nominal(nbytes) // LINE * LINE + _SHORTEST_GAP, _LONGEST_GAP)


def plan_scratch(program: Program) -> None:
    for region in (step for step in nested_steps(program.all_steps) if isinstance(step, Region)):
        _place(region)
        region.scratch_bytes += _LONGEST_GAP


def _place(region: Region) -> None:
    """A tile takes the memory of one of its size that is finished with, and still in cache."""
    last_use = {b: stage for stage in region.members for b in (*stage.writes, *stage.reads)}
    free: dict[Dim, list[Dim]] = {}
    for stage in region.stages:
        touched = dict.fromkeys([*stage.writes, *stage.reads])
        own: list[Buffer] = [buffer for buffer in touched if buffer.storage is Storage.PRIVATE]
        for buffer in (buffer for buffer in own if buffer not in region.scratch):
            if free.get(buffer.nbytes):
                region.scratch[buffer] = free[buffer.nbytes].pop()
            else:
                region.scratch[buffer] = region.scratch_bytes
                region.scratch_bytes += room_for(buffer.nbytes)
        for tile in (buffer for buffer in own if buffer.window and last_use[buffer] is stage):
            free.setdefault(tile.nbytes, []).append(region.scratch[tile])
