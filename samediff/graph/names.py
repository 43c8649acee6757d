"""Unique names under nested name scopes."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from samediff.errors import GraphError


class Names:
    def __init__(self) -> None:
        self.prefix = ""
        self.taken: set[str] = set()
        self._uses: Counter[str] = Counter()

    @contextmanager
    def scope(self, name: str) -> Iterator[None]:
        outer = self.prefix
        self.prefix = f"{outer}{_valid(name)}/"
        try:
            yield
        finally:
            self.prefix = outer

    def claim(self, name: str | None, default: str) -> str:
        """`name` in the current scope, or else the first free one of `default`, `default_1`, ..."""
        if name is not None:
            return self.claim_exactly(self.prefix + _valid(name))
        stem = self.prefix + default
        while True:
            uses = self._uses[stem]
            self._uses[stem] = uses + 1
            candidate = f"{stem}_{uses}" if uses else stem
            if candidate not in self.taken:
                self.taken.add(candidate)
                return candidate

    def claim_exactly(self, name: str) -> str:
        if _valid(name) in self.taken:
            raise GraphError(
                f"the name {name!r} is already taken",
                "Choose another, or build this part under sd.name_scope(...).",
            )
        self.taken.add(name)
        return name


def is_in_scope(name: str, scope: str) -> bool:
    return name.startswith(scope.removesuffix("/") + "/")


def _valid(name: object) -> str:
    if not isinstance(name, str) or not name:
        raise GraphError(f"a name must be a non-empty string, not {name!r}")
    return name
