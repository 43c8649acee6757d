"""A source graph, apart from the format that it was stored in."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from samediff.errors import FileFormatError
from samediff.graph.dtypes import DataType


class Port(NamedTuple):
    """One result of a node."""

    node: str
    output: int = 0


@dataclass
class Node:
    """One op. `after` names the nodes that it waits for without reading them."""

    name: str
    op: str
    inputs: Sequence[Port] = ()
    after: Sequence[str] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)
    # Only some formats record these.
    output_names: Sequence[str] = ()
    output_dtypes: Sequence[DataType | None] = ()

    @property
    def needs(self) -> list[str]:
        return [*(port.node for port in self.inputs), *self.after]

    def output_name(self, output: int) -> str:
        if output < len(self.output_names):
            return self.output_names[output]
        return f"{self.name}:{output}" if output else self.name


type Nodes = dict[str, Node]


class Function(NamedTuple):
    """A graph that nodes can call. Its `parameters` are named like nodes."""

    parameters: Sequence[str]
    nodes: Nodes
    results: Sequence[Port]


class Opaque(NamedTuple):
    """A value that no array stands for: text, or the handle of a TensorArray."""

    text: str = ""


def by_name(nodes: Iterable[Node]) -> Nodes:
    """The nodes by name, once it is clear that each name has exactly one."""
    found: Nodes = {}
    for node in nodes:
        if not node.name or found.setdefault(node.name, node) is not node:
            raise FileFormatError(f"each node needs a name of its own, but one is {node.name!r}")
    for node in found.values():
        for name in node.needs:
            if name not in found:
                raise FileFormatError(f"node {node.name!r} reads {name!r}, which does not exist")
    return found
