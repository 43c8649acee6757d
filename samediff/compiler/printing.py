"""A program as text, for people who work on the compiler."""

import re
from collections.abc import Iterator, Sequence

from samediff.compiler.schedule.tiling import Span, Tiling
from samediff.compiler.steps import Call, Choose, Define, Program, Region, Repeat, Stage, Step


def format_program(program: Program) -> str:
    """Buffers and axes are numbered in order of appearance."""
    names: dict[str, str] = {}
    text = "\n".join(_lines(program.all_steps, ""))
    return re.sub(
        r"\b([bi])[0-9a-f]*\d[0-9a-f]*\b",
        lambda m: names.setdefault(m[0], f"{m[1]}{len(names)}"),
        text,
    )


def _lines(steps: Sequence[Step], indent: str) -> Iterator[str]:
    for step in steps:
        yield indent + _heading(step)
        blocks: Sequence[Sequence[Step]] = (
            [step.stages] if isinstance(step, Region) else step.blocks
        )
        for i, block in enumerate(blocks):
            yield from [f"{indent}else"] * (isinstance(step, Choose) and i == 1)
            yield from _lines(block, indent + "  ")


def _heading(step: Step) -> str:
    if isinstance(step, Stage):
        return f"{format_loops(step.tiling)}: {'; '.join(map(_assignment, step.with_riders))}"
    if isinstance(step, Region):
        return (
            f"in parallel, {step.rows} rows in tiles of {step.tile}"
            + f", for {step.passes} steps" * bool(step.sweep)
        )
    if isinstance(step, Repeat):
        return f"repeat {step.limit}" + " while true" * (step.going is not None)
    if isinstance(step, Define):
        return f"define {step.symbol}"
    return f"call {step.op.op_name}" if isinstance(step, Call) else type(step).__name__.lower()


def _assignment(stage: Stage) -> str:
    sign = f"{stage.combine or ''}{'+' * stage.updates}="
    return f"{stage.place} {sign} {stage.value}" + (f" then {stage.finish}" if stage.finish else "")


def format_loops(tiling: Tiling | None, named: bool = True) -> str:
    """Each loop's length, then `*` its unrolling and `v` its lanes. Inner loops follow the `|`."""
    if tiling is None:
        return "for"

    def loop(span: Span) -> str:
        length = "rows" if span.start != 0 else span.stop
        unrolled = f"*{tiling.unroll[span.axis]}" if span.axis in tiling.unroll else ""
        return (
            f"{span.axis}<" * named
            + f"{length}{unrolled}"
            + f"v{tiling.lanes}" * (span.axis is tiling.vector)
        )

    inner = ["|", *map(loop, tiling.inner)] if tiling.inner else []
    return " ".join(["for", *map(loop, tiling.outer), *inner])
