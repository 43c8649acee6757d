"""Writes the files that are made from the ops themselves. Run it with `make docs`."""

import inspect
import textwrap
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import scipy.special

from samediff import SameDiff, ops
from samediff.front.namespaces import Bound, public_ops
from samediff.ops import dispatch

ROOT = Path(__file__).parent.parent

INTRODUCTION = """\
# Ops

<!-- Made by `make docs` from the ops' signatures and docstrings. Edit those, not this page. -->

Every op also takes `name=`, for its result. An array argument may be a variable, an array or a
number. The names after "Also" are the same function. `help(sd.nn.softmax)` adds types and examples.
"""

BASE_OPS = '''\
"""The base ops, as editors and type checkers see them. Made by `make docs`: do not edit."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from samediff.front.namespaces import Bound
    from samediff.ops import base


class BaseOps:
    """At run time `SameDiff.__getattr__` finds them."""

    if TYPE_CHECKING:
'''


def generated() -> dict[Path, str]:
    return {ROOT / "docs/ops.md": ops_page(), ROOT / "samediff/front/base_ops.py": base_ops()}


def base_ops() -> str:
    names = sorted(_reachable(ops.base))
    return BASE_OPS + "".join(f"        {name} = Bound(base.{name})\n" for name in names)


def ops_page() -> str:
    bound = {k: getattr(SameDiff, k) for k, v in vars(SameDiff).items() if isinstance(v, Bound)}
    modules = {f"sd.{k}": v for k, v in bound.items() if isinstance(v, ModuleType)}
    modules = {"sd": ops.base, **modules}
    control_flow = {k: v for k, v in bound.items() if not isinstance(v, ModuleType)}
    links = [f"[{title}](#{title.replace('.', '')})" for title in modules]
    links += ["[Control flow](#control-flow)", "[NumPy and SciPy](#numpy-and-scipy)"]
    parts = [INTRODUCTION, " · ".join(links), ""]
    for title, module in modules.items():
        parts += [f"## {title}", "", _prose(module), "", *_entries(_reachable(module)), ""]
    parts += ["## Control flow", "", *_entries(control_flow), ""]
    return "\n".join([*parts, "## NumPy and SciPy", "", *_numpy_functions()])


def _reachable(module: ModuleType) -> dict[str, Callable[..., Any]]:
    """A method of SameDiff, such as `var`, hides the base op of its name."""
    hidden = dir(SameDiff) if module is ops.base else ()
    return {name: op for name, op in public_ops(module).items() if name not in hidden}


def _entries(functions: Mapping[str, Callable[..., Any]]) -> Iterator[str]:
    names: dict[Callable[..., Any], list[str]] = {}
    for name in sorted(functions, key=lambda name: (name != functions[name].__name__, name)):
        names.setdefault(functions[name], []).append(name)
    for function, (name, *aliases) in sorted(names.items(), key=lambda item: item[1]):
        also = f" Also {', '.join(f'`{alias}`' for alias in aliases)}." * bool(aliases)
        yield f"- **`{name}`**`{_signature(function)}`: {_prose(function)}{also}"


def _signature(function: Callable[..., Any]) -> str:
    parameters = inspect.signature(function).parameters.values()
    plain = [p.replace(annotation=p.empty) for p in parameters if p.name != "name"]
    return str(inspect.Signature(plain))


def _prose(documented: Any) -> str:
    """The docstring up to its examples, on one line, with Markdown's marks escaped outside code."""
    pieces = " ".join((documented.__doc__ or "").partition(">>>")[0].split()).rstrip(":").split("`")
    pieces[::2] = [p.replace("*", r"\*").replace("<", "&lt;") for p in pieces[::2]]
    return "`".join(pieces)


def _numpy_functions() -> Iterator[str]:
    groups: dict[str, set[str]] = {}
    for function in dispatch.FUNCTIONS:
        groups.setdefault(function.__module__, set()).add(function.__name__)
    special = set(dir(scipy.special)) - set(dir(np))
    for name in (name for name in dispatch.UFUNCS if not name.startswith(".")):
        public = name.lstrip("_")  # Some of SciPy's functions wrap a private ufunc.
        home = "scipy.special" if public in special else "numpy ufuncs"
        groups.setdefault(home, set()).add(public)
    yield "These take variables, with their usual meaning. Any other raises and names itself.\n"
    for title, names in sorted(groups.items()):
        yield from (f"### {title}", "", textwrap.fill(", ".join(sorted(names)), 100), "")


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
