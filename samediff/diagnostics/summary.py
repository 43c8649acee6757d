"""A table of a graph's variables, folded by name scope."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple, Self

from samediff.diagnostics.reports import aligned, as_html, counted, printable
from samediff.errors import ArgumentError, UnknownNameError, suggest
from samediff.graph.dtypes import is_inexact
from samediff.graph.graph import Graph
from samediff.graph.shapes import as_int
from samediff.graph.sizes import Dim, format_size
from samediff.graph.types import format_shape
from samediff.graph.variable import SDVariable, VariableType

_HEADINGS = ("name", "op", "dtype", "shape", "parameters", "bytes", "inputs", "line")
_NUMBERS = (4, 5)
_DEEPEST_SCOPE = 16
_LONGEST_FORMULA = 24
_MOST_OPEN_ROWS = 60


class Row(NamedTuple):
    """A variable, or a folded scope. `nbytes` is None where the shape does not tell."""

    name: str
    op: str
    dtype: str
    shape: str
    parameters: int
    nbytes: Dim | None
    inputs: str
    line: str

    def cells(self) -> list[str]:
        parameters = f"{self.parameters:,}" if self.parameters else ""
        return [*self[:4], parameters, format_bytes(self.nbytes), self.inputs, self.line]


class Summary(str):
    """The table as text. In a notebook it has all rows, in scopes that open on a click."""

    _rows: Sequence[Row]
    _totals: Sequence[str]

    @classmethod
    def of(cls, table: Sequence[str], rows: Sequence[Row], totals: Sequence[str]) -> Self:
        summary = cls("\n".join([*table, "", *map(printable, totals)]))
        summary._rows, summary._totals = rows, totals
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        rows: list[Row] = []
        opened = " open" * (len(self._rows) <= _MOST_OPEN_ROWS)

        def markup(members: Sequence[Row], depth: int) -> str:
            """With a field for each row, since the columns' widths are known only at the end."""
            parts = []
            for name, group in _grouped(members, depth).items():
                rows.append(_folded(name, group))
                if rows[-1] is group[0]:
                    parts.append("<div>{}</div>")
                    continue
                inside = markup(group, depth + 1)
                parts.append(f"<details{opened}><summary {_FOLD}>{{}}</summary>{inside}</details>")
            return "".join(parts)

        template = "<div><b>{}</b></div>" + markup(self._rows, 0)
        lines = aligned([_HEADINGS, *(row.cells() for row in rows)], _NUMBERS)
        totals = "<br>".join(map(as_html, self._totals))
        return f"<div {_TABLE}>{template.format(*map(as_html, lines))}</div><p>{totals}</p>"


_TABLE = 'style="font-family:monospace;white-space:pre;overflow:auto;max-height:40em"'
_FOLD = 'style="display:block;cursor:pointer;font-weight:bold;background:#8882"'


def summary(graph: Graph, depth: int | None, scope: str | None, max_rows: int | None) -> Summary:
    variables = in_scope(graph, scope)
    rows = [_row(x) for x in variables]
    limit = len(rows) if max_rows is None else max(as_int(max_rows, "max_rows"), 2)
    groups = _grouped(rows, fitting_depth([row.name for row in rows], depth, limit))
    shown = [_folded(name, group).cells() for name, group in groups.items()]
    totals = _totals(variables, graph)
    if len(shown) > limit:
        gap = [f"... {counted(len(shown) - limit, 'row')}", *[""] * (len(_HEADINGS) - 1)]
        shown[limit // 2 : limit // 2 - limit] = [gap]
    if max_rows is not None and len(rows) > limit:
        totals.append("ops: " + _census(row.op for row, x in zip(rows, variables) if _is_first(x)))
        totals.append("dtypes: " + _census(row.dtype for row in rows))
        totals.append("See more with scope=, depth= or max_rows=None.")
    heading, *table = aligned([_HEADINGS, *shown], _NUMBERS)
    return Summary.of([heading, "-" * max(map(len, [heading, *table])), *table], rows, totals)


def in_scope(graph: Graph, scope: str | None) -> list[SDVariable]:
    variables = graph.in_scope(scope) if scope else list(graph.variables.values())
    if scope and not variables:
        hint = suggest(scope, {name.rpartition("/")[0] for name in graph.variables} - {""})
        raise UnknownNameError(f"the graph has no name scope {scope!r}", hint)
    return variables


def folded_name(name: str, depth: int) -> str:
    """The name itself if it is within `depth` scopes, else that of the scope which hides it.

    >>> folded_name("a/b/x", 0), folded_name("a/b/x", 1), folded_name("a/b/x", 2)
    ('a/', 'a/b/', 'a/b/x')
    """
    parts = name.split("/", depth + 1)
    is_hidden = len(parts) > depth + 1 and depth < _DEEPEST_SCOPE
    return "/".join(parts[:-1]) + "/" if is_hidden else name


def fitting_depth(names: Sequence[str], depth: int | None, limit: int) -> int:
    """`depth` if it is given, else the most levels of scopes that leave at most `limit` names."""
    if depth is not None:
        if as_int(depth, "depth") < 0:
            raise ArgumentError(f"depth cannot be negative, but is {depth}")
        return depth
    if len(names) <= limit:
        return _DEEPEST_SCOPE
    return next(n for n in count() if len({folded_name(name, n + 1) for name in names}) > limit)


def format_bytes(nbytes: Dim | None, small_unit: str = "") -> str:
    if nbytes is None:
        return "?"
    if not isinstance(nbytes, int):
        formula = format_size(nbytes, lambda symbol: getattr(symbol, "name", None) or "?")
        return formula if len(formula) <= _LONGEST_FORMULA else "?"
    for unit, size in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if nbytes >= 10 * size:
            return f"{nbytes // size:,} {unit}"
    return f"{nbytes:,}{small_unit}"


def _grouped(rows: Iterable[Row], depth: int) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(folded_name(row.name, depth), []).append(row)
    return groups


def _folded(name: str, rows: Sequence[Row]) -> Row:
    """One row for a scope: its dtypes, the shape of its last variable, and its sums."""
    if all(row.name == name for row in rows):
        return rows[0]
    sizes = [row.nbytes for row in rows if row.nbytes is not None]
    nbytes = sum(sizes) if len(sizes) == len(rows) else None
    dtypes = " ".join(dict.fromkeys(row.dtype for row in rows))
    parameters = sum(row.parameters for row in rows)
    held = f"({counted(len(rows), 'row')})"
    return Row(name, held, dtypes, rows[-1].shape, parameters, nbytes, "", rows[-1].line)


def _row(x: SDVariable) -> Row:
    op = x.creator
    inputs = ", ".join(arg.name or arg.label for arg in op.args[:20]) if op else ""
    return Row(
        x.name,
        op.op_name if op else x.variable_type.value,
        x.dtype.type.__name__,
        format_shape(x.type.sizes),
        int(x.size) if x.variable_type is VariableType.VARIABLE else 0,
        None if x.type.sizes is None else x.nbytes,
        inputs if len(inputs) <= 40 else inputs[:37] + "...",
        str(op.site) if op and op.site else "",
    )


def _is_first(x: SDVariable) -> bool:
    return x.creator is not None and x is x.creator.output


def _totals(variables: Sequence[SDVariable], graph: Graph) -> list[str]:
    parameters = sum(int(x.size) for x in variables if x.variable_type is VariableType.VARIABLE)
    stored = format_bytes(sum(x.value.nbytes for x in variables if x.value is not None), " bytes")
    parts = [
        counted(sum(map(_is_first, variables)), "op"),
        counted(parameters, "parameter"),
        f"{stored} stored",
    ]
    frozen = [x for x in variables if x.constant_value is not None and is_inexact(x.dtype)]
    if not parameters and (floats := sum(int(x.size) for x in frozen if x.ndim)):
        parts[1] += f" ({counted(floats, 'float')} in constants, which do not train)"
    if graph.losses:
        parts.append(f"loss: {' + '.join(x.name for x in graph.losses)}")
    return [", ".join(parts)]


def _census(words: Iterable[str], most: int = 12) -> str:
    counts = Counter(words)
    listed = ", ".join(f"{count:,} {word}" for word, count in counts.most_common(most))
    return listed + ", ..." * (len(counts) > most)
