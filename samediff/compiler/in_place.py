"""Removes copies, by computing a value in the very buffer that it would be copied from or to."""

from __future__ import annotations

from collections.abc import Sequence

from samediff.compiler.expressions import Buffer, Load, Storage
from samediff.compiler.regions import row_position
from samediff.compiler.steps import Program, Region, Repeat, Stage, Step


def remove_copies(program: Program) -> None:
    _in_block(program.steps, program.write_back, owned=set(), may_fail=True)


def _in_block(
    steps: list[Step], write_back: list[Step], owned: set[Buffer], may_fail: bool
) -> None:
    """`owned` are the outer buffers that this block may overwrite: its loop's state."""
    for step in steps:
        if isinstance(step, Repeat):
            state = {buffer for copy in step.write_back for buffer in copy.writes}
            _in_block(step.body, step.write_back, state, may_fail=False)
        else:
            for block in step.blocks:
                _in_block(block, [], set(), may_fail=False)
    _take_over_sources(steps, write_back, owned)
    _write_directly(steps, write_back, may_fail)


def _copied(step: Step) -> tuple[Buffer, Buffer] | None:
    """The source and target of a step that copies one whole buffer to another."""
    stages = step.stages if isinstance(step, Region) else [step]
    if (
        len(stages) != 1
        or not isinstance(stage := stages[0], Stage)
        or stage.combine
        or stage.updates
    ):
        return None
    load, target = stage.value, stage.target
    if not isinstance(load, Load) or load.guard or load.buffer.order != target.order:
        return None
    whole = tuple(n for n in target.shape if n != 1) == tuple(axis.extent for axis in stage.axes)
    plain = [i for i in stage.index if i != 0] == [axis.size for axis in stage.axes]
    same = load.index == stage.index and load.buffer.shape == target.shape and not target.panel
    return (load.buffer.memory, target.memory) if whole and plain and same else None


def _take_over_sources(steps: list[Step], write_back: Sequence[Step], owned: set[Buffer]) -> None:
    """A copy of a buffer that is not needed afterward becomes that buffer."""
    last_read = {b: i for i, step in enumerate([*steps, *write_back]) for b in step.reads}
    made_here = {b for step in steps for b in step.writes if b.storage is Storage.TEMPORARY}
    copies = dict(filter(None, map(_copied, [*steps, *write_back])))
    dropped = set()
    for i, step in enumerate(steps):
        source, target = _copied(step) or (None, None)
        if source is None or target is None or last_read.get(source) != i:
            continue
        if _returns_to(source, target, copies) if source in owned else source in made_here:
            # Otherwise the target is another block's, such as the result of a branch.
            if target.storage is Storage.TEMPORARY and target in last_read:
                target.base, last_read[source] = source, last_read[target]
                dropped.add(step)
    steps[:] = [step for step in steps if step not in dropped]


def _returns_to(state: Buffer, copy: Buffer, copies: dict[Buffer, Buffer]) -> bool:
    """Whether a copy of a loop's state is, after changes and more copies, its next value."""
    for _ in copies:
        copy = copies.get(copy, copy)
        if copy is state:
            return True
    return False


def _write_directly(steps: list[Step], write_back: list[Step], may_fail: bool) -> None:
    """A new state is computed over the old one, if that is not needed from then on."""
    flat = [
        inner for step in steps for inner in (step.stages if isinstance(step, Region) else [step])
    ]
    first_write = {b: i for i, step in reversed(list(enumerate(flat))) for b in step.writes}
    regions = {stage: step for step in steps if isinstance(step, Region) for stage in step.stages}
    readers: dict[Buffer, list[int]] = {}
    for i, step in enumerate(flat):
        for buffer in step.reads:
            readers.setdefault(buffer, []).append(i)
    fallible = max(
        (i for i, s in enumerate(flat) if not isinstance(s, Stage) or s.alarm), default=-1
    )
    targets = {buffer for copy in write_back for buffer in copy.writes}
    for copy in list(write_back):
        source, target = _copied(copy) or (None, None)
        if source is None or target is None:
            continue
        if source is target:
            write_back.remove(copy)
            continue
        if (
            source not in first_write
            or source.storage is not Storage.TEMPORARY
            or source in targets
        ):
            continue
        start = first_write[source]
        writer, region = flat[start], regions.get(flat[start])  # type: ignore[call-overload]
        if may_fail and (start <= fallible or flat[fallible] in getattr(region, "members", ())):
            continue
        if all(
            _reads_in_time(flat[i], i - start, writer, region, target)
            for i in readers.get(target, ())
        ):
            source.base = target
            write_back.remove(copy)


def _reads_in_time(
    reader: Step, lag: int, writer: Step, region: Region | None, old: Buffer
) -> bool:
    """Whether `reader` is done with each element of `old` before `writer` replaces it."""
    if lag > 0 or not isinstance(reader, Stage) or not isinstance(writer, Stage):
        return lag < 0
    loads = [load for load in reader.loads if load.buffer.memory is old]
    if reader is writer:
        pointwise = all(x.index == writer.index and x.buffer.shape == old.shape for x in loads)
        return pointwise and not writer.combine
    if region is None or reader not in region.members:
        return True
    at = row_position(writer.place, region.members[writer]) if writer in region.members else None
    return at is not None and all(
        x.buffer.shape == old.shape and row_position(x, region.members[reader]) == at for x in loads
    )
