"""A picture of a graph: a node for each leaf and op, coloured by dtype."""

from collections.abc import Hashable, Iterable, Sequence
from functools import cache

from samediff.autodiff.gradients import gradients
from samediff.autodiff.loss import loss_variables
from samediff.diagnostics.dot import Box, Diagram, Node
from samediff.diagnostics.gradient_paths import Paths
from samediff.diagnostics.promotions import widened_by
from samediff.diagnostics.reports import counted
from samediff.diagnostics.summary import fitting_depth, folded_name, in_scope
from samediff.diagnostics.unfolding import Part, Unfolded
from samediff.graph.dtypes import DataType, is_inexact, kind
from samediff.graph.function import DifferentialFunction
from samediff.graph.graph import Graph
from samediff.graph.traversal import ancestors
from samediff.graph.variable import SDVariable
from samediff.passes.plan import Request
from samediff.runtime.backends import BACKENDS
from samediff.runtime.function import Function

# What a node stands for: an op, or a leaf or a body's parameter.
Item = DifferentialFunction | SDVariable
# The user's op, and whether its gradient is meant.
Provenance = tuple[DifferentialFunction, bool]

_COLOURS = {
    "float16": "#d5f2e3",
    "bfloat16": "#c2ecec",
    "float32": "#d6e6fb",
    "float64": "#fde0b8",
    "b": "#eeeeee",
    "c": "#f9d9ec",
}
_INTEGER_COLOUR, _MIXED_COLOUR = "#e6ddf7", "#ffffff"
_WARNING = 'color="#d92d20" penwidth=2'
_BACKWARD = 'color="#7a5af8" style=dashed'
_SCOPE = 'style="rounded" color="#98a2b3"'
_BODY = 'style="rounded,dashed,filled" color="#475467" fillcolor="#f8f9fb"'
_KERNEL = 'style="rounded,filled" color="#12b76a" fillcolor="#f2fcf6"'
_MOST_NODES = 300
_MOST_LISTED = 3


def diagram(
    graph: Graph, depth: int | None, scope: str | None, backward: bool, fused: bool
) -> Diagram:
    variables = in_scope(graph, scope)
    depth = fitting_depth([x.name for x in variables], depth, _MOST_NODES)
    drawing = _Drawing(variables, depth)
    if backward:
        drawing.add_backward(graph)
    if fused:
        drawing.box_by_kernel(graph, backward)
    return drawing.diagram


class _Drawing:
    def __init__(self, variables: Sequence[SDVariable], depth: int) -> None:
        self._graph = Unfolded(dict.fromkeys(x.creator for x in variables if x.creator))
        self._depth, self.diagram = depth, Diagram()
        self._key = cache(self._find_key)
        ops = self._graph.ops
        read = [x for op in ops for x in self._graph.args[op] if x.name or x in self._graph.parts]
        # With one scope in view, this includes what it reads from others.
        items = dict.fromkeys([*map(_item, variables), *map(_item, read), *ops])
        self._members: dict[Item | str, list[Item]] = {}
        for item in items:
            self._members.setdefault(self._key(item), []).append(item)
        self._widened = {op: found for op in ops if (found := widened_by(op, self._graph))}
        for key, members in self._members.items():
            node = self._folded(key, members) if isinstance(key, str) else self._node(key)
            self.diagram.nodes[key] = node
        for op in ops:
            self._connect(op)

    def _outermost(self, item: Item) -> Item:
        while item in self._graph.parts:
            item = self._graph.parts[item].owner
        return item

    def _find_key(self, item: Item) -> Item | str:
        """The item itself, or the name of the folded scope that hides it."""
        name = _name(self._outermost(item))
        return item if (folded := folded_name(name, self._depth)) == name else folded

    def _colour(self, dtypes: Iterable[DataType]) -> str:
        colours = {str(d): _COLOURS.get(str(d), _COLOURS.get(kind(d))) for d in dtypes}
        self.diagram.legend |= {name: c or _INTEGER_COLOUR for name, c in colours.items()}
        return self.diagram.legend[next(iter(colours))] if len(colours) == 1 else _MIXED_COLOUR

    def _dtype(self, x: SDVariable) -> DataType:
        return (self._graph.type_of(x).element or self._graph.type_of(x)).dtype

    def _type(self, x: SDVariable) -> str:
        described = self._graph.type_of(x)
        return f"TensorArray of {described.element}" if described.element else str(described)

    def _node(self, item: Item) -> Node:
        title, values = _name(item).rpartition("/")[2], _values(item)
        if isinstance(item, SDVariable):
            lines = [title or "step input"]
            shape = 'style="filled"' + " peripheries=2" * (item.value is None and bool(item.name))
        else:
            numbers = [x.label for x in self._graph.args.get(item, ()) if _is_number(x)]
            numbers *= values[0] not in self._graph.passed  # Those of a body show inside it.
            is_unnamed = item.op_name in (title, title.rpartition("_")[0])
            what = title if is_unnamed else f"{title} = {item.op_name}"
            lines = [f"{what} ({', '.join(numbers)})" if numbers else what]
            shape = 'style="filled,rounded"'
        lines += map(self._type, values[:_MOST_LISTED])
        style = f'{shape} fillcolor="{self._colour(map(self._dtype, values))}"'
        return Node(lines, f"{style} {self._mark([item])}", self._boxes(item))

    def _folded(self, name: str, members: Sequence[Item]) -> Node:
        values = [x for item in members for x in _values(item)]
        floats = [self._dtype(x) for x in values if is_inexact(self._dtype(x))]
        colour = self._colour(floats or map(self._dtype, values))
        ops = counted(sum(isinstance(item, DifferentialFunction) for item in members), "op")
        outer, _, title = name.removesuffix("/").rpartition("/")
        style = f'shape=folder style=filled fillcolor="{colour}" {self._mark(members)}'
        return Node([f"{title}/", ops, self._type(values[-1])], style, _scope_boxes(outer))

    def _mark(self, items: Iterable[Item]) -> str:
        return _WARNING if any(item in self._widened for item in items) else ""

    def _boxes(self, item: Item) -> tuple[Box, ...]:
        scope = _name(item).rpartition("/")[0]
        if (part := self._graph.parts.get(item)) is None:
            return _scope_boxes(scope)
        outer = _name(part.owner).rpartition("/")[0]
        inner = scope.removeprefix(outer).removeprefix("/")
        return (*self._boxes(part.owner), _body_box(part), *_scope_boxes(inner))

    def _connect(self, op: DifferentialFunction) -> None:
        graph = self._graph
        results = [x for y in op.outputs for x in graph.passed.get(y, ())]
        # An op with bodies gathers what they give, and its arguments go into them.
        for x in [*results, *graph.conditions.get(op, ())] or graph.args[op]:
            self._edge(_item(x), op)
            if isinstance(item := _item(x), SDVariable) and item in graph.parts:
                self._edge(_item(graph.passed[item][0]), item)
        for x in self._widened.get(op, ()):
            self._edge(_item(x), op, f'{_WARNING} fontcolor="#d92d20" label=" widens"')

    def _edge(self, tail: Item, head: Item, style: str = "") -> None:
        ends = self._key(tail), self._key(head)
        if len(self.diagram.nodes.keys() & ends) == 2:
            self.diagram.edges[ends] = style or self.diagram.edges.get(ends, "")

    def add_backward(self, graph: Graph) -> None:
        """A node for the gradient of each node between the variables and the loss."""
        losses = loss_variables(graph)
        ops = ancestors(losses)[0]
        paths, nodes = Paths(ops), self.diagram.nodes
        active = paths.behind(losses, smooth=True) & paths.ahead(graph.trainable(), smooth=True)
        box = Box("backward", _SCOPE, "backward")
        for x in (x for x in graph.variables.values() if x in active):
            if (key := self._key(_item(x))) in nodes:
                style = f'style="filled,rounded,dashed" fillcolor="{self._colour([x.dtype])}"'
                name = key if isinstance(key, str) else x.name
                nodes["gradient", key] = Node([f"∇ {name}", self._type(x)], style, (box,))
        for op in ops:
            for x in op.args if not active.isdisjoint(op.outputs) else ():
                tail, head = (("gradient", self._key(item)) for item in (op, _item(x)))
                if (
                    x in active
                    and tail in nodes
                    and head in nodes
                    and nodes[tail] is not nodes[head]
                ):
                    # Ranked in reverse, each gradient lies level with its value.
                    self.diagram.edges[head, tail] = f"{_BACKWARD} dir=back"
        for key in (self._key(_item(y)) for y in losses):
            if ("gradient", key) in nodes:
                self.diagram.edges[key, ("gradient", key)] = f"{_BACKWARD} constraint=false"

    def box_by_kernel(self, graph: Graph, backward: bool) -> None:
        """Box each op with the last fused kernel that works for it, and list any others."""
        nodes, kernels = self.diagram.nodes, dict[Hashable, dict[int, None]]()
        for number, ops in enumerate(_kernels(graph, backward), 1):
            for op, is_gradient in ops:
                found = (
                    ("gradient", self._key(self._outermost(op))) if is_gradient else self._key(op)
                )
                kernels.setdefault(found, {})[number] = None
        for key, node in nodes.items():
            *others, last = kernels.get(key) or [0]
            listed = ", ".join(map(str, others[:_MOST_LISTED])) + "…" * (len(others) > _MOST_LISTED)
            lines = [*node.lines, f"also in kernel {listed}"] if others else node.lines
            nodes[key] = Node(lines, node.style, (Box(f"kernel {last}", _KERNEL),) if last else ())


def _kernels(graph: Graph, backward: bool) -> list[list[Provenance]]:
    """Whom each fused kernel works for, in computing the outputs and the loss's gradients."""
    wanted = graph.outputs()
    if backward:
        with graph.aside():
            wanted = [*wanted, *gradients(loss_variables(graph), graph.trainable())]
    inputs = [x for x in ancestors(wanted)[1] if x.value is None]
    function = Function(
        graph, Request(inputs, wanted, {}, backward), BACKENDS["native"], single=False
    )
    return [
        [(op.source, op.backward) for op in kernel.body.ops if op.source]
        for kernel in function.meta_ops()
    ]


def _item(x: SDVariable) -> Item:
    return x.creator or x


def _name(item: Item) -> str:
    return item.name if isinstance(item, SDVariable) else item.own_name


def _values(item: Item) -> Sequence[SDVariable]:
    return [item] if isinstance(item, SDVariable) else item.outputs


def _is_number(x: SDVariable) -> bool:
    return not x.name and x.value is not None and not x.value.ndim


def _scope_boxes(scope: str) -> tuple[Box, ...]:
    return tuple(Box(name, _SCOPE) for name in scope.split("/", 16)) if scope else ()


def _body_box(part: Part) -> Box:
    title = part.owner.own_name.rpartition("/")[2]
    return Box(f"{title}: {part.role.replace('_', ' ')}", _BODY, part)
