"""Looks for NaN once after a loop, instead of at every step, where it is sure to last till then."""

from collections.abc import Sequence

from samediff.compiler.expressions import (
    SIGNS,
    Apply,
    Buffer,
    Expr,
    Load,
    Previous,
    loop_over,
)
from samediff.compiler.steps import Program, Repeat, Stage, Step, nested_blocks
from samediff.graph.sizes import Dim

# Their result is NaN if any operand is.
_KEEPING_NAN = {*SIGNS, "multiply", "divide", "fma"}


def defer_alarms(program: Program) -> None:
    for block in nested_blocks(program.steps):
        block[:] = [new for step in block for new in (step, *_deferred(step, program.alarm))]


def _deferred(loop: Step, alarm: Buffer) -> list[Stage]:
    """Silence the stages whose NaN ends up in the loop's state, and give the looks at that."""
    if not isinstance(loop, Repeat) or loop.going:
        return []
    stages = [step for step in loop.inner() if isinstance(step, Stage)]
    # Any other step might fail on a NaN, or act on it.
    if len(stages) < len([*loop.inner()]) or not any(stage.alarm for stage in stages):
        return []
    state = [copy.writes[0] for copy in loop.write_back]
    while True:
        kept = _reaching(state, stages)
        lasting = [buffer for buffer in state if buffer in kept]
        if lasting == state:
            break
        state = lasting
    silenced = [s for s in stages if s.alarm and not s.updates and s.target in kept]
    for stage in silenced:
        stage.alarm = None
    return [_look_at(buffer, alarm) for buffer in state if silenced and buffer.dtype.kind == "f"]


def _reaching(state: Sequence[Buffer], stages: Sequence[Stage]) -> set[Buffer]:
    """The buffers of one step in which any NaN is sure to reach the next value of `state`."""
    changed = {stage.target.memory for stage in stages if stage.updates}
    found = set[Buffer]()
    for stage in reversed(stages):
        is_simple = stage.combine in (None, "add") and not stage.ordered_axes
        is_unfinished = stage.finish is None or isinstance(stage.finish, Previous)
        is_wanted = stage.target in found or stage.target in state
        if is_wanted and is_simple and is_unfinished and _has_points(stage):
            found |= {x.buffer for x in _carried(stage.value) if _is_whole(x)} - changed
    return found


def _has_points(stage: Stage) -> bool:
    return all(isinstance(axis.extent, int) for axis in stage.axes)


def _carried(value: Expr) -> set[Load]:
    """The loads whose NaN makes `value` NaN."""
    seen, pending = {value}, [value]
    while pending:
        if isinstance(node := pending.pop(), Apply) and node.op in _KEEPING_NAN:
            pending += [x for x in node.operands if x not in seen]
            seen.update(node.operands)
    return {node for node in seen if isinstance(node, Load)}


def _is_whole(load: Load) -> bool:
    """Whether it visits every element of its buffer."""
    extents: dict[Dim, Dim] = {axis.size: axis.extent for axis in load.axes}
    covered = tuple(1 if i == 0 else extents.pop(i, None) for i in load.index)
    return covered == load.buffer.shape and not load.guard and not load.buffer.base


def _look_at(buffer: Buffer, alarm: Buffer) -> Stage:
    axes, index = loop_over(buffer.shape)
    total = Buffer(buffer.dtype, ())
    return Stage(axes, total.at(()), buffer.at(index), "add", alarm=alarm, is_helper=True)
