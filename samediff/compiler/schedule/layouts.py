"""The order in which a temporary's axes are stored."""

import math
from collections import Counter

from samediff.compiler.expressions import Axis, Load, Storage
from samediff.compiler.schedule.regions import row_position
from samediff.compiler.schedule.sweeps import WIDEST_NARROW_ROW
from samediff.compiler.steps import Call, Program, Region, Stage, all_stages, nested_steps
from samediff.graph.sizes import Shape, nominal, product, unknowns


def follow_operands(program: Program) -> None:
    """Lay out an elementwise result as its operand lies, so that neither is walked across.

    If it has no such operand and its last axis is too short for vectors, that goes further out.
    """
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
        elif _is_table_of_points(target.shape):
            *outer, along, coordinate = target.order
            target.order = (*outer, coordinate, along)


def follow_sweeps(program: Program) -> None:
    """Put the rows outermost in what a sweep steps through, so that each task has its own part.

    If tasks lay side by side at every step, they would keep fetching each other's lines.
    """
    steps = list(nested_steps(program.all_steps))
    fixed = {b for s in steps if isinstance(s, Call) for b in (*s.reads, *s.writes)}
    accesses = (x for stage in all_stages(program) for x in (stage.place, *stage.loads))
    fixed |= {x.buffer.memory for x in accesses if x.buffer.base}
    for region in steps:
        if not isinstance(region, Region) or not region.sweep:
            continue
        for stage, axis in region.members.items():
            for x in (stage.place, *stage.loads):
                buffer, at = x.buffer, row_position(x, axis)
                is_free = buffer.storage is Storage.TEMPORARY and buffer.memory not in fixed
                if is_free and at and region.sweep.counter in unknowns(x.index[0]):
                    others = tuple(i for i in buffer.order if i != at)
                    is_wide = nominal(product(buffer.shape[at + 1 :])) > WIDEST_NARROW_ROW
                    buffer.order = (at, *others) if is_wide else (*others, at)


def _is_table_of_points(shape: Shape) -> bool:
    *outer, along, last = (1, 1, *map(nominal, shape))
    return math.prod(outer) > 1 and 1 < last <= WIDEST_NARROW_ROW and along >= 4 * last


def _model_load(stage: Stage) -> Load | None:
    """The operand that has all of the stage's axes, if such operands agree on the innermost."""
    whole = [x for x in stage.loads if len(x.axes) == len(stage.axes) > 1]
    innermost = {min(stage.axes, key=lambda axis: _distance(x, axis)) for x in whole}
    return whole[0] if len(innermost) == 1 else None


def _distance(load: Load, axis: Axis | None) -> int:
    stride = None if axis is None else load.stride_along(axis)
    return 1 << 60 if stride is None else abs(nominal(stride))
