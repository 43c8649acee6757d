"""Nodes in nested boxes as Graphviz's DOT, and as pictures. Any text stays text."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from samediff.diagnostics.reports import as_html
from samediff.errors import ArgumentError
from samediff.extras import import_extra

FORMATS = ("svg", "png", "pdf", "dot")

_FONT = 'fontname="Helvetica,Arial,sans-serif"'
_LONGEST_LINE = 60
# Beyond this many nodes, a good layout takes minutes.
_MOST_FOR_FINE_LAYOUT = 500


class Box(NamedTuple):
    """`key` tells apart boxes with one title."""

    title: str
    style: str
    key: Hashable = None


class Node(NamedTuple):
    """Its first line is a title. `boxes` are those around it, the outermost first."""

    lines: Sequence[str]
    style: str
    boxes: tuple[Box, ...] = ()


@dataclass
class Diagram:
    nodes: dict[Hashable, Node] = field(default_factory=dict)
    # The style of each edge, by the keys of its ends.
    edges: dict[tuple[Hashable, Hashable], str] = field(default_factory=dict)
    # Words, each on its colour.
    legend: dict[str, str] = field(default_factory=dict)

    def dot(self) -> str:
        return "\n".join(["digraph {", *self._statements(), "}", ""])

    def _statements(self) -> Iterator[str]:
        yield f"graph [{_FONT} fontsize=11 nodesep=0.25 ranksep=0.3 pad=0.15 newrank=true]"
        if len(self.nodes) > _MOST_FOR_FINE_LAYOUT:
            yield "graph [splines=line nslimit=1 nslimit1=1 mclimit=0.1]"
        yield f'node [{_FONT} fontsize=10 shape=box color="#667085" margin="0.1,0.04" height=0.3]'
        yield f'edge [{_FONT} fontsize=9 color="#667085" arrowsize=0.6]'
        numbers = {key: i for i, key in enumerate(self.nodes)}
        yield from _boxed(list(enumerate(self.nodes.values())), 0)
        for (tail, head), style in self.edges.items():
            yield f"n{numbers[tail]} -> n{numbers[head]} [{style}]"
        if self.legend:
            cells = "".join(f'<td bgcolor="{c}">{_text(w)}</td>' for w, c in self.legend.items())
            yield f'label=<<table border="0" cellpadding="3"><tr>{cells}</tr></table>>'

    def render(self, form: str) -> bytes:
        if form == "dot":
            return self.dot().encode()
        graph = import_extra("pygraphviz", "draw").AGraph(string=self.dot())
        if form == "png":
            graph.graph_attr.update(dpi="144", size="100,100")  # A bitmap's side is limited.
        return bytes(graph.draw(format=form, prog="dot"))


def format_of(path: Path) -> str:
    form = path.suffix.lower().removeprefix(".")
    if form not in FORMATS:
        endings = ", ".join(f".{known}" for known in FORMATS)
        raise ArgumentError(f"cannot draw to {path.name!r}: its name must end in one of {endings}")
    return form


def _boxed(nodes: Sequence[tuple[int, Node]], level: int) -> Iterator[str]:
    inside: dict[Box, list[tuple[int, Node]]] = {}
    for number, node in nodes:
        if len(node.boxes) > level:
            inside.setdefault(node.boxes[level], []).append((number, node))
        else:
            title, *rest = map(_text, node.lines)
            yield f"n{number} [label=<{'<br/>'.join([f'<b>{title}</b>', *rest])}> {node.style}]"
    for box, members in inside.items():
        yield f"subgraph cluster_{members[0][0]}_{level} {{"
        yield f"graph [label=<{_text(box.title)}> labeljust=l {box.style}]"
        yield from _boxed(members, level + 1)
        yield "}"


def _text(text: str) -> str:
    r"""Graphviz refuses an empty label, and expands `\N` and the like even in HTML."""
    if len(text) > _LONGEST_LINE:
        text = f"{text[: _LONGEST_LINE // 2]}…{text[-_LONGEST_LINE // 2 :]}"
    return as_html(text).replace("\\", "\\\\") or " "
