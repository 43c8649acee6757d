"""Delays a copy until its source has been read for the last time, so that it can be removed.

`x.at[i].set(v)` is a copy and an update. If the old `x` is read after it, a loop would copy all of
`x` at each step.
"""

from collections.abc import Sequence

from samediff.compiler.expressions import Buffer, Storage
from samediff.compiler.schedule.in_place import handovers
from samediff.compiler.schedule.regions import HORIZON
from samediff.compiler.steps import Program, Step, nested_blocks


def put_reads_first(program: Program) -> None:
    for steps in reversed(nested_blocks(program.steps)):
        for i in reversed(range(len(steps))):
            sources = {s for s, _ in handovers(steps[i]) if s.storage is Storage.TEMPORARY}
            if sources:
                steps[i : i + HORIZON] = _after_readers(steps[i : i + HORIZON], sources)


def _after_readers(steps: Sequence[Step], sources: set[Buffer]) -> list[Step]:
    """The first step and all that depend on it wait for the last other one that reads `sources`."""
    free: list[Step] = []
    waiting = [steps[0]]
    read, written = set(steps[0].reads), set(steps[0].writes)
    passing = 0, 0
    for step in steps[1:]:
        if step.defines_sizes:
            break
        if written.isdisjoint([*step.reads, *step.writes]) and read.isdisjoint(step.writes):
            free.append(step)
            if not sources.isdisjoint(step.reads) and not _hands_over(step, sources):
                passing = len(free), len(waiting)
        else:
            waiting.append(step)
            read.update(step.reads)
            written.update(step.writes)
    return [*free[: passing[0]], *waiting[: passing[1]], *steps[sum(passing) :]]


def _hands_over(step: Step, sources: set[Buffer]) -> bool:
    return any(source in sources for source, _ in handovers(step))
