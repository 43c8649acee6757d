"""The functions of one program, as texts that LLVM can compile side by side."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from samediff.compiler.target import Target

if TYPE_CHECKING:
    from samediff.compiler.llvm.builder import Builder

# A shorter text takes less time to compile than a process does to take it over.
_LEAST_PART = 5000
_MOST_PARTS = 8


class _Function(NamedTuple):
    result: str
    parameters: str
    body: str
    inline: bool

    def declaration(self, name: str) -> str:
        return f"declare dso_local {self.result} @{name}({self.parameters})"

    def definition(self, name: str) -> str:
        linkage, rule = ("internal", "alwaysinline") if self.inline else ("dso_local", "noinline")
        head = f"define {linkage} {self.result} @{name}({self.parameters})"
        return f"{head} {rule} #0 {{\n{self.body}\n}}"


class Module:
    """A unit of compilation. Functions with the same text are defined once."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.types: dict[str, str] = {}
        # Of what is not among the functions here.
        self.declarations: dict[str, str] = {}
        # The names of the kernels so far, by what their code depends on.
        self.kernels: dict[object, str] = {}
        self._functions: dict[str, _Function] = {}
        self._names: dict[_Function, str] = {}

    def define(self, builder: Builder, name: str | None = None, inline: bool = False) -> str:
        function = _Function(builder.result_type, *builder.text(), inline)
        name = name or self._names.setdefault(function, f"local{len(self._names)}")
        self._functions[name], self.declarations[name] = function, ""
        return name

    def add_global(self, name: str, type_and_value: str) -> None:
        self.declarations[name] = f"@{name} = {type_and_value}"

    def parts(self, cores: int = 1) -> list[str]:
        """Texts of about equal length, whose object files together are the module's."""
        whole = {
            name: self._with_inlined(name) for name, f in self._functions.items() if not f.inline
        }
        lengths = {name: sum(len(f.body) for f in whole[name].values()) for name in whole}
        count = min(cores, _MOST_PARTS, len(whole), max(sum(lengths.values()) // _LEAST_PART, 1))
        parts: list[dict[str, _Function]] = [{} for _ in range(count)]
        loads = [0] * count
        for name in sorted(whole, key=lambda name: -lengths[name]):
            lightest = loads.index(min(loads))
            parts[lightest] |= whole[name]
            loads[lightest] += lengths[name]
        return [self._text(part) for part in parts]

    def _with_inlined(self, name: str) -> dict[str, _Function]:
        found = {name: self._functions[name]}
        for callee in dict.fromkeys(re.findall(r"@(local\d+)", found[name].body)):
            if self._functions[callee].inline:
                found |= self._with_inlined(callee)
        return found

    def _text(self, own: Mapping[str, _Function]) -> str:
        width = 8 * self.target.vector_bytes
        vectors = f'"min-legal-vector-width"="{width}" "prefer-vector-width"="{width}"'
        lines = [
            *(f"{name} = type {type}" for name, type in self.types.items()),
            *self.declarations.values(),
            *(
                f.definition(n) if n in own else f.declaration(n)
                for n, f in self._functions.items()
            ),
            f'attributes #0 = {{ nounwind "probe-stack"="inline-asm" {vectors} }}',
        ]
        return "\n".join(lines)
