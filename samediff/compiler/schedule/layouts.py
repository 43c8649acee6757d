"""The order in which a temporary's axes are stored."""

from collections import Counter

from samediff.compiler.expressions import Axis, Load
from samediff.compiler.steps import Program, Stage, all_stages
from samediff.graph.sizes import nominal


def follow_operands(program: Program) -> None:
    """Lay out an elementwise result as its operand lies, so that neither is walked across."""
    stages = all_stages(program)
    writers = Counter(stage.target for stage in stages)
    packed_for = {x.buffer for s in stages if s.sums_products for x in s.loads}
    for stage in stages:
        target = stage.target
        if target.pinned or writers[target] > 1 or stage.combine or target in packed_for:
            continue
        axes = [next((a for a in stage.axes if a.size == i), None) for i in stage.index]
        model = _model_load(stage)
        if model and len(set(axes) - {None}) == len(stage.axes):
            target.order = tuple(sorted(target.order, key=lambda i: -_distance(model, axes[i])))


def _model_load(stage: Stage) -> Load | None:
    """The operand that has all of the stage's axes, if such operands agree on the innermost."""
    whole = [x for x in stage.loads if len(x.axes) == len(stage.axes) > 1]
    innermost = {min(stage.axes, key=lambda axis: _distance(x, axis)) for x in whole}
    return whole[0] if len(innermost) == 1 else None


def _distance(load: Load, axis: Axis | None) -> int:
    stride = None if axis is None else load.stride_along(axis)
    return 1 << 60 if stride is None else abs(nominal(stride))
