"""Shortens the chain of instructions that each step of a small backward loop has to wait for.

The tests for exact zeros go. Without its test, a product that should be 0 is NaN; a stage that then
stores a NaN raises the alarm, and the call starts again in a variant that has the tests. And the
terms of a gradient are added in the order in which they become ready.
"""

import math
from collections import Counter
from dataclasses import replace

from samediff.compiler.expressions import SIGNS, Apply, Buffer, Expr, Load, signed_terms, walk
from samediff.compiler.steps import Program, Repeat, Stage, nested_steps

_PLAIN = {"chain_product": "multiply", "mutual_product": "multiply", "chain_quotient": "divide"}
# Their result is either NaN, or what it would be with any other value in place of a NaN.
_PASSING_NAN_ON = {*_PLAIN, *_PLAIN.values(), *SIGNS, "fma", "where"}
# Larger stages have enough independent work to hide the wait.
_MOST_WORK = 256


def shorten_steps(program: Program) -> None:
    for loop in (step for step in nested_steps(program.steps) if isinstance(step, Repeat)):
        ready: dict[Buffer, float] = {b: 0 for copy in loop.write_back for b in copy.writes}
        for i, stage in enumerate(loop.body):
            if isinstance(stage, Stage) and _is_small(stage):
                shortened = _Shortened(stage, ready)
                value = shortened(stage.value)
                ready[stage.target.memory] = shortened.delay(value)
                if shortened.tests:
                    loop.body[i] = replace(stage, value=value, alarm=program.alarm)


def _is_small(stage: Stage) -> bool:
    is_plain = stage.combine in (None, "add") and not stage.ordered_axes and not stage.finish
    return is_plain and isinstance(stage.work, int) and stage.work <= _MOST_WORK


class _Shortened:
    """`ready` tells how long after the start of a step the buffers that it changes are known."""

    def __init__(self, stage: Stage, ready: dict[Buffer, float]) -> None:
        self._ready = ready
        self._uses = Counter(x for node in stage.nodes for x in node.parts)
        hiding = (x for x in stage.nodes if not isinstance(x, Apply) or x.op not in _PASSING_NAN_ON)
        showing = set(stage.nodes).difference(walk([*stage.place.parts, *hiding]))
        # The tested products whose NaN would reach the stage's result.
        self.tests = {x for x in showing if isinstance(x, Apply) and x.op in _PLAIN}
        self._done: dict[Expr, Expr] = {}
        self._delays: dict[Expr, float] = {}

    def __call__(self, node: Expr) -> Expr:
        if node not in self._done:
            self._done[node] = self._rebuilt(node) if isinstance(node, Apply) else node
        return self._done[node]

    def delay(self, node: Expr) -> float:
        if node not in self._delays:
            start = (
                self._ready.get(node.buffer.memory, -math.inf)
                if isinstance(node, Load)
                else -math.inf
            )
            self._delays[node] = max([start, *map(self.delay, node.parts)]) + node.weight
        return self._delays[node]

    def _rebuilt(self, node: Apply) -> Expr:
        if node.op in SIGNS and any(term in self.tests for _, term in self._terms(node)):
            return self._sum(node)
        op = _PLAIN[node.op] if node in self.tests else node.op
        return Apply(node.dtype, op, [self(x) for x in node.operands])

    def _terms(self, node: Apply) -> list[tuple[int, Expr]]:
        return signed_terms(node, lambda x: self._uses[x] == 1)

    def _sum(self, node: Apply) -> Expr:
        def signed(x: Expr, sign: int) -> Expr:
            return x if sign > 0 else Apply(x.dtype, "negative", [x])

        (sign, first), *others = sorted(self._terms(node), key=lambda t: self.delay(self(t[1])))
        total = signed(self(first), sign)
        for sign, old in others:
            term = self(old)
            if isinstance(term, Apply) and term.op == "multiply" and self._uses[old] == 1:
                a, b = term.operands
                total = Apply(node.dtype, "fma", [signed(a, sign), b, total])
            else:
                total = Apply(node.dtype, "add", [total, signed(term, sign)])
        return total
