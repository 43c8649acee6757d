"""Structured loops and branches from Switch, Merge, Enter, Exit and NextIteration.

Each node lies in a context: the loops and the sides of branches that its inputs have entered. A
Merge that leaves a branch, and an Exit, become results of one new node that waits for all that its
region reads from outside. What remains has no cycles, and the other markers just pass a value on.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from samediff.errors import FileFormatError, UnsupportedError
from samediff.formats.dataflow.nodes import Node, Nodes, Port
from samediff.formats.importing.guard import require_shallow
from samediff.formats.importing.order import in_order

MARKERS = ("Switch", "Merge", "Enter", "Exit", "NextIteration", "LoopCond")
# The op of a node whose results are its inputs, and that of one which is given its value.
FORWARD, PARAMETER = "Forward", "Parameter"


@dataclass(kw_only=True)
class Loop(Node):
    """Its inputs start the `state`, which `following` replaces while `predicate` holds."""

    state: Sequence[str]
    predicate: Port
    following: Sequence[Port]


@dataclass(kw_only=True)
class Branch(Node):
    """Its one input picks the results: `sides[0]` if it is false, `sides[1]` if it is true."""

    sides: Sequence[Sequence[Port]]


class _Region(NamedTuple):
    """The frame of a loop, or one side of the branches on a predicate."""

    key: str | Port
    side: int | None = None


type _Context = tuple[_Region, ...]


def recover_structure(nodes: Nodes) -> tuple[Nodes, list[str]]:
    """The graph with Loop and Branch nodes, and the names of the nodes outside them all."""
    recovery = _Recovery(nodes)
    outermost = [
        name for name, node in nodes.items() if not recovery.contexts[name] and node.op != "Switch"
    ]
    return recovery.structured(), outermost


class _Recovery:
    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self.contexts: dict[str, _Context] = {}
        for name in in_order(nodes, self._forward_needs):
            self.contexts[name] = self._context_of(nodes[name])
            require_shallow(len(self.contexts[name]))

    def structured(self) -> Nodes:
        result = dict(self._nodes)
        loops: dict[_Context, list[Node]] = defaultdict(list)
        merges: dict[tuple[_Context, Port], list[Node]] = defaultdict(list)
        markers: dict[_Context, list[Node]] = defaultdict(list)
        for name, node in self._nodes.items():
            if node.op in ("LoopCond", "Exit"):
                markers[self._context_at(node.inputs[0])].append(node)
            if self._is_loop_state(node):
                loops[self.contexts[name]].append(node)
            elif node.op == "Merge":
                merges[self.contexts[name], self._predicate_of(node)].append(node)
            elif node.op in MARKERS:
                copies = 2 if node.op == "Switch" else 1
                result[name] = replace(node, op=FORWARD, inputs=[node.inputs[0]] * copies)
        for context, state in loops.items():
            result |= self._loop(context, state, markers[context])
        for (context, predicate), group in merges.items():
            for joined in self._sharing_work(context, group):
                result |= self._branch(context, predicate, joined)
        return result

    # Contexts.

    def _forward_needs(self, name: str) -> list[str]:
        return [n for n in self._nodes[name].needs if self._nodes[n].op != "NextIteration"]

    def _is_loop_state(self, node: Node) -> bool:
        return node.op == "Merge" and any(self._op(port) == "NextIteration" for port in node.inputs)

    def _op(self, port: Port) -> str:
        return self._nodes[port.node].op

    def _context_of(self, node: Node) -> _Context:
        if node.op in MARKERS and len(node.inputs) != (2 if node.op in MARKERS[:2] else 1):
            raise UnsupportedError(f"the {node.op} {node.name!r} has {len(node.inputs)} inputs")
        found = [self._context_at(p) for p in node.inputs if self._op(p) != "NextIteration"]
        found += [self.contexts[name] for name in node.after if name in self.contexts]
        deepest = max(found, key=len, default=())
        if node.op == "Enter":
            return (*deepest, _Region(node.attributes.get("frame_name", "")))
        leaves = node.op == "Exit" or (node.op == "Merge" and not self._is_loop_state(node))
        if leaves and not (deepest and (deepest[-1].side is None) == (node.op == "Exit")):
            raise FileFormatError(f"the {node.op} {node.name!r} ends no loop or branch")
        return deepest[:-1] if leaves else deepest

    def _context_at(self, port: Port) -> _Context:
        node, context = self._nodes[port.node], self.contexts[port.node]
        if node.op != "Switch" or self._op(node.inputs[1]) == "LoopCond":
            return context
        predicate = node.inputs[1]
        while self._op(predicate) in ("Identity", "identity"):
            predicate = self._nodes[predicate.node].inputs[0]
        return (*context, _Region(predicate, port.output))

    def _read_by(self, context: _Context, ends: Iterable[Port]) -> list[str]:
        """The nearest nodes outside the regions within `context` that `ends` need."""
        inside: set[str] = set()
        outside: dict[str, None] = {}
        pending = [port.node for port in ends]
        while pending:
            node = self._nodes[pending.pop()]
            if len(self.contexts[node.name]) <= len(context):
                outside[node.name] = None
            elif node.name not in inside:
                inside.add(node.name)
                pending += node.needs
        return list(outside)

    # Loops.

    def _loop(self, frame: _Context, state: Sequence[Node], markers: Sequence[Node]) -> Nodes:
        tests = [Port(node.name) for node in markers if node.op == "LoopCond"]
        ends = [sorted(merge.inputs, key=lambda p: self._op(p) != "Enter") for merge in state]
        if len(tests) != 1 or any(self._op(entry) != "Enter" for entry, _ in ends):
            raise FileFormatError(f"the loop of {state[0].name!r} lacks an Enter or its LoopCond")
        names, following = [merge.name for merge in state], [back for _, back in ends]
        loop = Loop(
            f"{names[0]}/^loop",
            "While",
            [self._nodes[entry.node].inputs[0] for entry, _ in ends],
            self._read_by(frame[:-1], [*tests, *following, *map(Port, names)]),
            state=names,
            predicate=tests[0],
            following=following,
        )
        found: Nodes = {loop.name: loop} | {name: Node(name, PARAMETER) for name in names}
        places = {name: i for i, name in enumerate(names)}
        for node in markers:
            if node.op == "Exit":
                switch = self._nodes[node.inputs[0].node]
                if switch.op != "Switch" or switch.inputs[0].node not in places:
                    raise UnsupportedError(f"the Exit {node.name!r} is of no loop variable")
                result = Port(loop.name, places[switch.inputs[0].node])
                found[node.name] = replace(node, op=FORWARD, inputs=[result], after=())
        return found

    # Branches.

    def _region_of(self, merge: Node, port: Port) -> _Region | None:
        """None for a constant that older files do not tie to its side."""
        return next(iter(self._context_at(port)[len(self.contexts[merge.name]) :]), None)

    def _predicate_of(self, merge: Node) -> Port:
        regions = {self._region_of(merge, port) for port in merge.inputs}
        keys = {region.key for region in regions if region is not None}
        if len(regions) != 2 or len(keys) != 1 or not isinstance(key := keys.pop(), Port):
            raise UnsupportedError(f"the Merge {merge.name!r} joins no two sides of one branch")
        return key

    def _is_true_first(self, merge: Node) -> bool:
        first, second = (self._region_of(merge, port) for port in merge.inputs)
        return first.side == 1 if first else second is not None and second.side == 0

    def _sharing_work(self, context: _Context, merges: Sequence[Node]) -> list[list[Node]]:
        """Merges belong to one branch if they share a node. Others may depend on each other."""
        if len(merges) == 1:
            return [list(merges)]
        import networkx as nx

        work: nx.Graph[str] = nx.Graph()
        for merge in merges:
            work.add_node(merge.name)
            pending = [(merge.name, port.node) for port in merge.inputs]
            while pending:
                user, name = pending.pop()
                if len(self.contexts[name]) > len(context):
                    pending += [] if name in work else [(name, n) for n in self._nodes[name].needs]
                    work.add_edge(user, name)
        parts = {name: i for i, part in enumerate(nx.connected_components(work)) for name in part}
        groups = defaultdict(list)
        for merge in merges:
            groups[parts[merge.name]].append(merge)
        return list(groups.values())

    def _branch(self, context: _Context, predicate: Port, merges: Sequence[Node]) -> Nodes:
        pairs = [m.inputs[::-1] if self._is_true_first(m) else m.inputs for m in merges]
        outside = self._read_by(context, [port for pair in pairs for port in pair])
        name = f"{merges[0].name}/^branch"
        found: Nodes = {name: Branch(name, "If", [predicate], outside, sides=list(zip(*pairs)))}
        for i, merge in enumerate(merges):
            found[merge.name] = replace(merge, op=FORWARD, inputs=[Port(name, i)], after=())
        return found
