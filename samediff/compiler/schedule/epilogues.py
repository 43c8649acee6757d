"""Applies a function of a reduction's result before that result is stored."""

from collections import Counter
from dataclasses import replace

from samediff.compiler.expressions import Axis, Previous, Rewriter
from samediff.compiler.steps import Program, Stage, Step, nested_blocks, nested_steps
from samediff.graph.sizes import Dim, nominal, product
from samediff.ops.meta_op import Fused

# The function runs on one result at a time, which must cost little beside the terms of each.
_TERMS_FOR_EACH_INSTRUCTION = 8


def join_epilogues(program: Program) -> None:
    steps = list(nested_steps(program.all_steps))
    readers = Counter(buffer for step in steps if not step.blocks for buffer in set(step.reads))
    for block in nested_blocks(program.steps):
        reductions = {s.target: s for s in block if isinstance(s, Stage) and _is_plain_reduction(s)}
        replaced: dict[Step, Stage | None] = {}
        for stage in (step for step in block if isinstance(step, Stage) and len(step.loads) == 1):
            first = reductions.get(stage.loads[0].buffer)
            if first and readers[first.target] == 1 and (joined := _joined(first, stage)):
                replaced[first], replaced[stage] = None, joined
        block[:] = [new for step in block if (new := replaced.get(step, step)) is not None]


def _is_plain_reduction(stage: Stage) -> bool:
    return bool(stage.reduced_axes) and not (
        stage.updates or stage.alarm or stage.finish or stage.target.pinned
    )


def _joined(reduction: Stage, after: Stage) -> Stage | None:
    (load,) = after.loads
    own: dict[Dim, Axis] = {axis.size: axis for axis in after.axes}
    pairs = {own[i]: j for i, j in zip(load.index, reduction.index) if i in own and j != 0}
    results = product(a.extent for a in reduction.axes if a not in reduction.reduced_axes)
    points = product(axis.extent for axis in after.axes)
    is_pointwise = len(pairs) == len(after.axes) and results == points
    if after.combine or after.updates or after.running or load.guard or not is_pointwise:
        return None
    if any(node.sizes and node is not load for node in after.nodes):
        return None
    terms = nominal(product(axis.extent for axis in reduction.reduced_axes))
    is_cheap = sum(node.weight for node in after.nodes) * _TERMS_FOR_EACH_INSTRUCTION <= terms + 16
    if not (is_cheap or results == 1 or any(isinstance(op, Fused) for op in after.ops)):
        return None
    rewrite = Rewriter(pairs)
    rewrite.done[load] = Previous(load.dtype, ())
    last = after.rewritten(rewrite)
    return replace(reduction, place=last.place, finish=last.value, ops=[*reduction.ops, *after.ops])
