"""A graph's variables and their readers, kept so that a small edit takes little time."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from samediff.graph.function import DifferentialFunction
from samediff.graph.variable import SDVariable


class Listing(Mapping[str, SDVariable]):
    """Variables by name. Each keeps its place, on which the order of inputs and gradients rests."""

    def __init__(self, variables: Mapping[str, SDVariable] | None = None) -> None:
        self._by_name = dict((variables or {}).items())
        self._names = {x: name for name, x in self._by_name.items()}
        self._ops: Sequence[DifferentialFunction] = ()

    def __getitem__(self, name: str) -> SDVariable:
        return self._by_name[name]

    def __len__(self) -> int:
        return len(self._by_name)

    def __iter__(self) -> Iterator[str]:
        if self._ops:
            results = (y for op in self._ops for y in op.outputs)
            listed = [next(results) if x.creator else x for x in self._names]
            self._names, self._ops = {x: self._names[x] for x in listed}, ()
        return iter(self._names.values())

    def enter(self, variable: SDVariable) -> None:
        """List it under the name that it has now."""
        if variable in self._names:
            del self._by_name[self._names[variable]]
        self._by_name[variable.name], self._names[variable] = variable, variable.name

    def remove(self, variable: SDVariable) -> None:
        del self._by_name[self._names.pop(variable)]

    def follow(self, ops: Sequence[DifferentialFunction]) -> None:
        """Give results the order of `ops`, once the order is asked for."""
        self._ops = ops


class Readers:
    """Which of `ops` read each variable. Ops that were appended are taken in when it is asked."""

    def __init__(self, ops: Sequence[DifferentialFunction]) -> None:
        self._ops, self._seen = ops, 0
        self._readers: dict[SDVariable, set[DifferentialFunction]] = defaultdict(set)

    def of(self, variable: SDVariable) -> list[DifferentialFunction]:
        self.catch_up()
        return sorted(self._readers.get(variable, ()), key=lambda op: op.serial)

    def catch_up(self) -> None:
        for op in self._ops[self._seen :]:
            self.note(op)
        self._seen = len(self._ops)

    def note(self, op: DifferentialFunction, former_args: Sequence[SDVariable] = ()) -> None:
        for x in former_args:
            self._readers[x].discard(op)
        for x in op.args:
            self._readers[x].add(op)
