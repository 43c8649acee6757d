"""Removes copies, by computing a value in the very buffer that it would be copied from or to."""

from collections.abc import Sequence
from itertools import dropwhile

from samediff.compiler.expressions import Buffer, Storage
from samediff.compiler.schedule.regions import row_position
from samediff.compiler.steps import Choose, Program, Region, Repeat, Stage, Step, Swap
from samediff.graph.sizes import nominal

# Copying less than this is cheaper than keeping the two buffers out of registers.
_SMALLEST_SWAPPED = 512


def remove_copies(program: Program) -> None:
    _take_over_sources(program.steps, [*program.commit, *program.write_back], owned=set())
    _write_directly(program.commit, program.write_back)


def _in_loop(loop: Repeat) -> None:
    state = {buffer for copy in loop.write_back for buffer in copy.writes}
    _take_over_sources(loop.body, loop.write_back, state)
    _write_directly(loop.body, loop.write_back)
    _swap(loop.body, loop.write_back, state)


def _copied(step: Step) -> tuple[Buffer, Buffer] | None:
    """The source and target of a step that copies one whole buffer to another."""
    stage, *others = _in_order(step)
    source = stage.copied_buffer if isinstance(stage, Stage) and not others else None
    return None if source is None else (source.memory, stage.writes[0])


def _copies(steps: Sequence[Step]) -> list[tuple[Buffer, Buffer]]:
    return [pair for step in steps for pair in handovers(step)]


def handovers(step: Step) -> list[tuple[Buffer, Buffer]]:
    """Pairs of buffers in which `step` starts the second as a copy of the first."""
    if not isinstance(step, Choose):
        return [*filter(None, [_copied(step)])]
    inner = set(step.writes)
    results = inner.intersection(*({b for s in side for b in s.writes} for side in step.sides))
    pairs = (
        (source, result)
        for copies in map(_copies, step.sides)
        for source, first in copies
        if source not in inner
        for result in _later_copies(first, copies, results)
    )
    return [pair for pair in dict.fromkeys(pairs) if all(_can_share(*pair, s) for s in step.sides)]


def _later_copies(
    buffer: Buffer, copies: Sequence[tuple[Buffer, Buffer]], ends: set[Buffer]
) -> list[Buffer]:
    """Those of `ends` that `buffer` becomes, through changes and more copies."""
    reached = {buffer: None}
    for source, target in copies:
        if source in reached and source not in ends:
            reached[target] = None
    return [copy for copy in reached if copy in ends]


def _can_share(source: Buffer, result: Buffer, side: Sequence[Step]) -> bool:
    """Whether a side of a branch is done with `source` by the time that it writes `result`."""
    from_then_on = dropwhile(lambda step: result not in step.writes, side)
    return all(source not in s.reads or _copied(s) == (source, result) for s in from_then_on)


def _take_over_sources(steps: list[Step], later: Sequence[Step], owned: set[Buffer]) -> None:
    """A copy of a buffer that is not needed afterward becomes that buffer.

    `owned` are outer buffers that may be overwritten if their next value ends up in them again.
    """
    for step in steps:
        if isinstance(step, Repeat):
            _in_loop(step)
    last_read = {b: i for i, step in enumerate([*steps, *later]) for b in step.reads}
    made_here = {b for step in steps for b in step.writes if b.storage is Storage.TEMPORARY}
    copies = _copies([*steps, *later])
    for i, step in enumerate(steps):
        taken = set()
        for source, target in handovers(step):
            if source in owned:
                is_free = _later_copies(target, copies, owned) == [source]
                # Its next value may arrive from a later copy while this one is still needed.
                meanwhile = [*steps, *later][i + 1 : last_read.get(target, 0)]
                is_free = is_free and not any(source in other.writes for other in meanwhile)
            else:
                is_free = source in made_here
            is_free &= last_read.get(source) == i
            # A target that is not read here is another block's, such as the result of a branch.
            is_own = last_read.get(target, -1) > i and target.storage is Storage.TEMPORARY
            is_own &= target not in owned and target.base is None
            if is_free and is_own and source is not target:
                target.base, last_read[source] = source, last_read[target]
                taken.add(source)
        for side in step.sides if isinstance(step, Choose) else ():
            _take_over_sources(side, [], taken)
    steps[:] = [step for step in steps if not _copies_onto_itself(step)]


def _copies_onto_itself(step: Step) -> bool:
    pair = _copied(step)
    return pair is not None and pair[0] is pair[1]


def _in_order(step: Step) -> Sequence[Step]:
    """The members of a sweep run again and again, so none of them comes before another."""
    return step.stages if isinstance(step, Region) and not step.sweep else [step]


def _write_directly(steps: list[Step], write_back: list[Step]) -> None:
    """A new state is computed over the old one, if that is not needed from then on."""
    flat = [x for step in steps for x in _in_order(step)]
    first_write = {b: i for i, step in reversed(list(enumerate(flat))) for b in step.writes}
    regions: dict[Step, Region] = {x: r for r in steps if isinstance(r, Region) for x in r.members}
    readers: dict[Buffer, list[int]] = {}
    for i, step in enumerate(flat):
        for buffer in step.reads:
            readers.setdefault(buffer, []).append(i)
    targets = {buffer for copy in write_back for buffer in copy.writes}
    for copy in list(write_back):
        source, target = _copied(copy) or (None, None)
        if source is None or target is None:
            continue
        if source is not target:
            if (
                source in targets
                or source not in first_write
                or source.storage is not Storage.TEMPORARY
            ):
                continue
            start = first_write[source]
            writer, region = flat[start], regions.get(flat[start])
            old_reads = ((flat[i], i - start) for i in readers.get(target, ()))
            if not all(_reads_in_time(*read, writer, region, target) for read in old_reads):
                continue
            source.base = target
        write_back.remove(copy)


def _reads_in_time(
    reader: Step, lag: int, writer: Step, region: Region | None, old: Buffer
) -> bool:
    """Whether `reader` is done with each element of `old` before `writer` replaces it."""
    if lag > 0 or not isinstance(reader, Stage) or not isinstance(writer, Stage):
        return lag < 0
    if region is not None and reader in region.setup:  # Another task may be further on.
        return False
    loads = [load for load in reader.loads if load.buffer.memory is old]
    if any(x.buffer.shape != writer.target.shape for x in loads):
        return reader is not writer and (region is None or reader not in region.members)
    if reader is writer:
        return not writer.combine and all(x.index == writer.index for x in loads)
    if region is None or reader not in region.members:
        return True
    at = row_position(writer.place, region.members[writer])
    return at is not None and all(row_position(x, region.members[reader]) == at for x in loads)


def _swap(steps: Sequence[Step], write_back: list[Step], state: set[Buffer]) -> None:
    """A large new state that is made in the body trades places with the old one."""
    made_here = {b for step in steps for b in step.writes if b.storage is Storage.TEMPORARY}
    made_here -= state
    pairs = [_copied(copy) for copy in write_back]
    sources = [pair[0] for pair in pairs if pair]
    for i, pair in enumerate(pairs):
        is_own = pair and pair[0] in made_here and sources.count(pair[0]) == 1
        if pair and is_own and nominal(pair[0].nbytes) >= _SMALLEST_SWAPPED:
            write_back[i] = Swap(*pair)
