"""Finding subgraphs by pattern, and replacing them."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from types import EllipsisType
from typing import Any

from samediff.errors import ArgumentError, DTypeError, GraphError, UnknownNameError, suggest
from samediff.graph.editing import Rebuilding, require_listed
from samediff.graph.function import DifferentialFunction
from samediff.graph.graph import Graph
from samediff.graph.traversal import ancestors
from samediff.graph.trees import leaves
from samediff.graph.variable import SDVariable, as_variable

type Input = "Pattern | str | float | EllipsisType | None"


@dataclass(frozen=True, eq=False)
class SubGraph:
    """One match of a pattern. `match["x"]` is the variable that the pattern labels "x"."""

    root: DifferentialFunction
    # Each after those that it reads, so the root is last.
    ops: tuple[DifferentialFunction, ...] = ()
    labelled: Mapping[str, SDVariable] = field(default_factory=dict)

    @property
    def inputs(self) -> list[SDVariable]:
        """What its ops read from outside it, from left to right."""
        return ancestors(self.outputs, lambda x: x.creator not in self.ops)[1]

    @property
    def outputs(self) -> list[SDVariable]:
        return list(self.root.outputs)

    def __getitem__(self, label: str) -> SDVariable:
        if label not in self.labelled:
            hint = suggest(label, self.labelled)
            raise UnknownNameError(f"the pattern has no label {label!r}", hint)
        return self.labelled[label]


class Pattern:
    """Describes an op and, through `inputs`, the ops that it reads.

    `op` is an op's name, function or class, a compiled regex, a tuple of those, or None for any op.
    `name` is the op's own name or a compiled regex, and `where(op)` any further condition.

    Without `inputs` any arguments fit. An input is a Pattern; a label, which stands for the same
    variable wherever it appears; a number, for a scalar constant; None, for anything; or, last,
    `...` for all the rest. With `any_order` they may come in any order. `label` labels the result.

    >>> sd = SameDiff()
    >>> x = sd.placeholder("x", "float32", (3,))
    >>> y = np.log(1 + x)
    >>> pattern = Pattern("log", Pattern("add", "small", 1, any_order=True))
    >>> [match["small"].name for match in sd.get_subgraphs_matching(pattern)]
    ['x']
    """

    def __init__(
        self,
        op: Any = None,
        *inputs: Input,
        name: str | re.Pattern[str] | None = None,
        where: Callable[[DifferentialFunction], bool] | None = None,
        any_order: bool = False,
        label: str | None = None,
    ) -> None:
        self._kinds = [] if op is None else [_kind_test(kind) for kind in leaves(op)]
        self._open_ended = not inputs or inputs[-1] is Ellipsis
        self._inputs = inputs[:-1] if self._open_ended else inputs
        for given in self._inputs:
            if not isinstance(given, Pattern | str | int | float | None):
                raise DTypeError(f"{given!r:.60} is no Pattern, label, number, None or final ...")
        self._name, self._where, self._any_order, self._label = name, where, any_order, label

    def match(self, op: DifferentialFunction) -> SubGraph | None:
        """The subgraph that ends in `op`, if there is one."""
        return next(self._matches(op, op.output, SubGraph(op)), None) if op.outputs else None

    def _matches(
        self, op: DifferentialFunction, result: SDVariable, found: SubGraph
    ) -> Iterator[SubGraph]:
        """Each way to extend `found` by `op`. A choice of order may prove wrong further on."""
        count = len(self._inputs)
        if not self._accepts(op) or len(op.args) < count:
            return
        if len(op.args) > count and not self._open_ended:
            return
        for args in permutations(op.args, count) if self._any_order else [op.args]:
            for inner in _all_fit(self._inputs, args, found):
                ops = inner.ops if op in inner.ops else (*inner.ops, op)
                yield from _fits(self._label, result, replace(inner, ops=ops))

    def _accepts(self, op: DifferentialFunction) -> bool:
        return (
            (not self._kinds or any(test(op) for test in self._kinds))
            and (self._name is None or _is_called(op.own_name, self._name))
            and (self._where is None or bool(self._where(op)))
        )


def _all_fit(
    inputs: Sequence[Input], args: Sequence[SDVariable], found: SubGraph
) -> Iterator[SubGraph]:
    if not inputs:
        yield found
        return
    for extended in _fits(inputs[0], args[0], found):
        yield from _all_fit(inputs[1:], args[1:], extended)


def _fits(wanted: Input, x: SDVariable, found: SubGraph) -> Iterator[SubGraph]:
    if wanted is None:
        yield found
    elif isinstance(wanted, Pattern):
        yield from wanted._matches(x.creator, x, found) if x.creator else ()
    elif isinstance(wanted, str):
        if found.labelled.get(wanted, x) is x:
            yield replace(found, labelled={**found.labelled, wanted: x})
    elif x.constant_value is not None and not x.ndim and x.constant_value == wanted:
        yield found


def _is_called(name: str, wanted: str | re.Pattern[str]) -> bool:
    return name == wanted if isinstance(wanted, str) else wanted.fullmatch(name) is not None


def _kind_test(kind: Any) -> Callable[[DifferentialFunction], bool]:
    registry = DifferentialFunction.registry
    # A namespace wraps each function to bind it to a graph.
    function = inspect.unwrap(kind, stop=lambda f: hasattr(f, "op_class"))
    op_class = getattr(function, "op_class", kind)
    if isinstance(op_class, type) and issubclass(op_class, DifferentialFunction):
        return lambda op: isinstance(op, op_class)
    name = getattr(kind, "__name__", kind)
    if not isinstance(name, str | re.Pattern):
        raise DTypeError(f"{kind!r:.60} is not an op, an op's name or a compiled regex")
    if isinstance(name, str) and name not in registry:
        hint = suggest(name, registry) or "sd.summary() shows the name of each op."
        raise UnknownNameError(f"no op is recorded under the name {name!r}", hint)
    return lambda op: _is_called(op.op_name, name)


def find_subgraphs(graph: Graph, pattern: Pattern) -> Iterator[SubGraph]:
    """At most one match for each op as the root. Each is found only when it is asked for."""
    if not isinstance(pattern, Pattern):
        raise DTypeError(f"expected a Pattern, not {pattern!r:.60}")
    return filter(None, map(pattern.match, list(graph.ops)))


def replace_subgraphs(
    graph: Graph, pattern: Pattern, replacement: Callable[[SubGraph], Any]
) -> int:
    count = 0
    with Rebuilding.of(graph) as edit:
        for match in find_subgraphs(graph, pattern):
            results = replacement(match)
            if results is None:
                edit.replace_op(match.root, match.outputs)
            else:
                _replace(edit, match, [as_variable(y) for y in leaves(results)])
                count += 1
    return count


def _replace(edit: Rebuilding, match: SubGraph, results: list[SDVariable]) -> None:
    root, outputs = match.root, match.outputs
    if len(results) != len(outputs):
        reason = f"it has {len(outputs)} results, but its replacement has {len(results)}"
        raise root.blame(ArgumentError(reason))
    for y in results:
        require_listed(y, edit.graph)
    for inner in (y for op in match.ops[:-1] for y in op.outputs if y.watched):
        _require_still_used(inner, match, results, edit.graph)
    edit.replace_op(root, results)
    edit.drop_if_unread(match.ops[:-1])


def _require_still_used(
    inner: SDVariable, match: SubGraph, results: list[SDVariable], graph: Graph
) -> None:
    """A gradient with respect to a variable that the replacement skips would turn to zero."""
    read_outside = any(x is inner for op in graph.ops if op not in match.ops for x in op.args)
    if read_outside and inner.creator not in ancestors(results)[0]:
        raise GraphError(
            f"a gradient is taken with respect to {inner.label}, which the replacement skips",
            "Return None for this match, or edit the graph before taking the gradient.",
        )
