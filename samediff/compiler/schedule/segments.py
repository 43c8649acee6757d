"""Cuts long runs of steps into functions, since LLVM's time grows faster than a function does."""

from samediff.compiler.steps import Program, Segment, Step

_LONGEST_FUNCTION = 400
_SEGMENT = 100
_BUFFERS_OF_A_STEP = 16


def cut_into_segments(program: Program) -> None:
    for block in (program.steps, program.commit):
        _cut(block)


def _cut(block: list[Step]) -> int:
    """Returns how many steps are left in the block's own function."""
    lengths = [_own_length(step) + sum(map(_cut, step.blocks)) for step in block]
    if sum(lengths) <= _LONGEST_FUNCTION:
        return sum(lengths)
    segments, room = list[Segment](), 0
    for step, length in zip(block, lengths):
        if length > room:
            segments.append(Segment([]))
            room = _SEGMENT
        segments[-1].steps.append(step)
        room -= length
    block[:] = segments
    return len(segments)


def _own_length(step: Step) -> int:
    """A step that takes many addresses counts as several."""
    return 1 if step.blocks else max((len(set(step.reads)) - _BUFFERS_OF_A_STEP) // 2, 1)
