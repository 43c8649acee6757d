"""Takes the tests for exact zeros out of small loops, where each step would wait for them.

Without its test, a product that should be 0 is NaN. A stage that then stores a NaN raises the
alarm, and the call starts again in a variant that has the tests.
"""

from __future__ import annotations

from dataclasses import replace

from samediff.compiler.expressions import Apply, Expr, walk
from samediff.compiler.steps import Program, Repeat, Stage, nested_steps

_PLAIN = {"chain_product": "multiply", "mutual_product": "multiply", "chain_quotient": "divide"}
# Their result is either NaN, or what it would be with any other value in place of a NaN.
_PASSING_NAN_ON = {*_PLAIN, *_PLAIN.values(), "add", "subtract", "negative", "fma", "where"}
# Larger stages have enough independent work to hide the wait.
_MOST_WORK = 256


def drop_zero_tests(program: Program) -> None:
    for loop in (step for step in nested_steps(program.steps) if isinstance(step, Repeat)):
        for i, stage in enumerate(loop.body):
            if isinstance(stage, Stage) and _is_small(stage) and (tests := _droppable(stage)):
                loop.body[i] = replace(
                    stage, value=_plain(stage.value, tests, {}), alarm=program.alarm
                )


def _is_small(stage: Stage) -> bool:
    is_plain = stage.combine in (None, "add") and not stage.ordered_axes and not stage.finish
    return is_plain and isinstance(stage.work, int) and stage.work <= _MOST_WORK


def _droppable(stage: Stage) -> set[Expr]:
    """The tested products whose NaN would reach the stage's result."""
    hiding = (x for x in stage.nodes if not isinstance(x, Apply) or x.op not in _PASSING_NAN_ON)
    hidden = set(walk([*stage.place.parts, *hiding]))
    return {x for x in set(stage.nodes) - hidden if isinstance(x, Apply) and x.op in _PLAIN}


def _plain(node: Expr, tests: set[Expr], done: dict[Expr, Expr]) -> Expr:
    if not isinstance(node, Apply):
        return node
    if node not in done:
        operands = [_plain(x, tests, done) for x in node.operands]
        done[node] = Apply(node.dtype, _PLAIN[node.op] if node in tests else node.op, operands)
    return done[node]
