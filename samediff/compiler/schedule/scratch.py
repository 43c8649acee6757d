"""Lays out the memory that each task of a region has to itself.

A core fetches ahead of what it reads, and would take lines that the next task is writing. So all
of a task's buffers lie together, and far from those of the others.
"""

from samediff.compiler.expressions import Buffer, Storage
from samediff.compiler.schedule.memory import room_for
from samediff.compiler.schedule.rows import LINE, SECOND_LEVEL_CACHE
from samediff.compiler.steps import Program, Region, nested_steps
from samediff.graph.dtypes import BOOL
from samediff.graph.sizes import Dim, nominal

_SHORTEST_GAP = 2 << 10
_LONGEST_GAP = 64 << 10
_LARGEST_IN_SCRATCH = SECOND_LEVEL_CACHE // 2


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
    free: dict[Dim, list[Buffer]] = {}
    for stage in region.stages:
        touched = dict.fromkeys([*stage.writes, *stage.reads])
        own = [buffer for buffer in touched if buffer.storage is Storage.PRIVATE]
        for buffer in (b for b in own if b not in region.scratch and b not in region.homes):
            _give_memory(
                region, buffer, free[buffer.nbytes].pop() if free.get(buffer.nbytes) else None
            )
        for tile in (buffer for buffer in own if buffer.window and last_use[buffer] is stage):
            free.setdefault(tile.nbytes, []).append(tile)


def _give_memory(region: Region, buffer: Buffer, finished: Buffer | None) -> None:
    """What would not stay in cache anyway takes turns with the program's other temporaries."""
    room = room_for(buffer.nbytes)
    if nominal(room) > _LARGEST_IN_SCRATCH:
        new = Buffer(BOOL, (region.tasks.size, room + _LONGEST_GAP))
        region.homes[buffer] = region.homes[finished] if finished else new
    elif finished:
        region.scratch[buffer] = region.scratch[finished]
    else:
        region.scratch[buffer] = region.scratch_bytes
        region.scratch_bytes += room
