"""A program as text, for people who work on the compiler."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from samediff.compiler.steps import Call, Choose, Define, Program, Region, Repeat, Stage, Step
from samediff.compiler.tiling import Span, Tiling


def format_program(program: Program) -> str:
    """Buffers and axes are numbered in order of appearance."""
    names: dict[str, str] = {}
    text = "\n".join(_lines([*program.steps, *program.write_back], ""))
    return re.sub(
        r"\b([bi])[0-9a-f]*\d[0-9a-f]*\b",
        lambda m: names.setdefault(m[0], f"{m[1]}{len(names)}"),
        text,
    )


def _lines(steps: Sequence[Step], indent: str) -> Iterator[str]:
    for step in steps:
        yield indent + _heading(step)
        for i, block in enumerate([step.stages] if isinstance(step, Region) else step.blocks):
            yield from [f"{indent}else"] * (isinstance(step, Choose) and i == 1)
            yield from _lines(block, indent + "  ")


def _heading(step: Step) -> str:
    if isinstance(step, Stage):
        assignment = f"{step.combine or ''}{'+' * step.updates}="
        return f"{format_loops(step.tiling)}: {step.place} {assignment} {step.value}"
    if isinstance(step, Region):
        return f"in parallel, {step.rows} rows in tiles of {step.tile}"
    if isinstance(step, Repeat):
        return f"repeat {step.limit}" + " while true" * (step.going is not None)
    if isinstance(step, Define):
        return f"define {step.symbol}"
    return f"call {step.op.op_name}" if isinstance(step, Call) else "if"


def format_loops(tiling: Tiling | None) -> str:
    """Each loop's length, then `*` its unrolling and `v` its lanes. Inner loops follow the `|`."""
    if tiling is None:
        return "for"

    def loop(span: Span) -> str:
        length = "rows" if span.start != 0 else span.stop
        unrolled = f"*{tiling.unroll[span.axis]}" if span.axis in tiling.unroll else ""
        return f"{span.axis}<{length}{unrolled}" + f"v{tiling.lanes}" * (span.axis is tiling.vector)

    inner = ["|", *map(loop, tiling.inner)] if tiling.inner else []
    return " ".join(["for", *map(loop, tiling.outer), *inner])
