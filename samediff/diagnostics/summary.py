"""A table of a graph's variables."""

from __future__ import annotations

from collections.abc import Sequence

from samediff.graph.graph import Graph
from samediff.graph.types import format_shape
from samediff.graph.variable import SDVariable

_HEADINGS = ("name", "op", "dtype", "shape", "inputs", "line")


def summary(graph: Graph) -> str:
    """One row for each variable, in the order of recording, then the totals."""
    rows = [_HEADINGS, *map(_row, graph.variables.values())]
    widths = [max(map(len, column)) for column in zip(*rows)]
    rows.insert(1, tuple("-" * width for width in widths))
    table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    parameters = sum(int(x.size) for x in graph.trainable())
    totals = f"{len(graph.ops):,} ops, {parameters:,} parameters"
    losses = f", loss: {' + '.join(x.name for x in graph.losses)}" if graph.losses else ""
    return "\n".join([*table, "", totals + losses])


def _row(x: SDVariable) -> Sequence[str]:
    op = x.creator
    inputs = ", ".join(arg.name or arg.label for arg in op.args) if op else ""
    return (
        x.name,
        op.op_name if op else x.variable_type.value,
        str(x.dtype),
        format_shape(x.type.sizes),
        inputs if len(inputs) <= 40 else inputs[:37] + "...",
        str(op.site) if op else "",
    )
