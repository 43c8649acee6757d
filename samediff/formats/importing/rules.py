"""Tables of rules, which say what each op of another format is in ours."""

import inspect
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import Any

from samediff.errors import (
    UnsupportedError,
    UnsupportedOpsError,
)
from samediff.graph.seams import formats


class Rules:
    """One format's table from the names of its ops to the functions that record them.

    A rule takes the node's inputs by position and its attributes as keyword-only parameters, so an
    attribute that it does not declare is refused. One named `node` gets the importer's context.

    >>> rules = Rules("Toy")
    >>> @rules("Scale")
    ... def scale(x, *, factor=1.0):
    ...     return factor * x
    >>> rules.apply("Scale", [2.0], {"factor": 3.0})
    [6.0]
    >>> rules.apply("Scale", [2.0], {"offset": 1.0})
    Traceback (most recent call last):
    samediff.errors.UnsupportedError: the attribute 'offset' is not supported
    """

    def __init__(self, format_name: str, *, without_effect: Collection[str] = ()) -> None:
        """`without_effect` lists attributes that a rule may leave out, as they change no result."""
        self.format_name = format_name
        self._without_effect = without_effect
        self._rules: dict[str, Callable[..., Any]] = {}
        self._passes_to: dict[str, Any] = {}
        self._names: dict[str, list[str]] = defaultdict(list)

    def __call__[Rule: Callable[..., Any]](
        self, *names: str, op: Any = None, passes_to: Callable[..., Any] | None = None
    ) -> Callable[[Rule], Rule]:
        """Decorate the rule for `names`. `op` is the op that they stand for, or its name.

        A rule with `**attributes` takes those of the function that it `passes_to`.
        """

        def register(rule: Rule) -> Rule:
            self._rules.update(dict.fromkeys(names, rule))
            self._passes_to.update(dict.fromkeys(names if passes_to else (), passes_to))
            if op is not None:
                self._names[_op_name(op)] += names
            return rule

        return register

    def direct(self, table: Mapping[str, Callable[..., Any]]) -> None:
        """Add ops that have no attributes, and take their inputs just as ours do."""
        for name, op in table.items():
            self(name, op=op)(without_keywords(op))

    def __contains__(self, name: str) -> bool:
        return name in self._rules

    def __iter__(self) -> Iterator[str]:
        return iter(self._rules)

    def rule_for(self, name: str) -> Callable[..., Any]:
        return self._rules[name]

    def names_of(self, op_name: str) -> tuple[str, ...]:
        return tuple(self._names.get(op_name, ()))

    def require_supported(self, names: Iterable[str]) -> None:
        """Given the op of every node, raise one error that lists all those without a rule."""
        missing = Counter(name for name in names if name not in self)
        if missing:
            subject = f"the model uses {self.format_name} ops that are not supported"
            raise UnsupportedOpsError(subject, dict(missing.most_common()))

    def apply(
        self, name: str, inputs: Sequence[Any], attributes: Mapping[str, Any], node: Any = None
    ) -> list[Any]:
        """Record one node, and give its results."""
        rule = self._rules[name]
        keywords = _keywords(rule)
        if name in self._passes_to:
            keywords = keywords | _keywords(self._passes_to[name])
        for key in attributes:
            if key == "node" or (key not in keywords and key not in self._without_effect):
                raise UnsupportedError(f"the attribute {key!r} is not supported")
        given = {k: v for k, v in {**attributes, "node": node}.items() if k in keywords}
        results = rule(*inputs, **given)
        return list(results) if isinstance(results, tuple | list) else [results]


def _op_name(op: Any) -> str:
    if isinstance(op, str):
        return op
    return op.op_class.op_name if hasattr(op, "op_class") else op.__name__  # type: ignore[no-any-return]


def without_keywords(op: Callable[..., Any]) -> Callable[..., Any]:
    """The rule for a node that has the inputs of `op`, and no attributes."""
    return lambda *inputs: op(*inputs)


@cache
def _keywords(rule: Callable[..., Any]) -> set[str]:
    return {p.name for p in inspect.signature(rule).parameters.values() if p.kind is p.KEYWORD_ONLY}


def _foreign_names(package: str, op_name: str) -> tuple[str, ...]:
    """The names of an op in a format, whose package has its table as `RULES`."""
    rules: Rules = import_module(f"samediff.formats.{package}").RULES
    return rules.names_of(op_name)


formats["foreign_names"] = _foreign_names
