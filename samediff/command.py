"""The `samediff` command."""

import json
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from samediff.diagnostics.reports import counted, printable
from samediff.diagnostics.summary import format_bytes, in_scope
from samediff.diagnostics.unfolding import Unfolded
from samediff.errors import ArgumentError, SameDiffError
from samediff.graph.site import Site
from samediff.graph.variable import SDVariable
from samediff.importers import import_flatbuffers, import_onnx, import_tensorflow
from samediff.same_diff import SameDiff

_READERS: dict[str, Callable[[Path], SameDiff]] = {
    "sd": SameDiff.load,
    "onnx": import_onnx,
    "pb": import_tensorflow,
    "fb": import_flatbuffers,
}
_WRITERS: dict[str, Callable[[SameDiff, Path], None]] = {
    "sd": SameDiff.save,
    "onnx": SameDiff.export_onnx,
}
_PRECISIONS = ("float16", "bfloat16", "float32", "float64")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        is_plain = isinstance(error, SameDiffError | OSError | ImportError)
        reason = str(error) if is_plain else f"{type(error).__name__}: {error}"
        print("samediff:", "\n".join(map(printable, reason.split("\n"))), file=sys.stderr)
        return 1
    return 0


def _parser() -> ArgumentParser:
    parser = ArgumentParser(prog="samediff", description="Inspect, draw and convert models.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Callable[[Namespace], None]) -> ArgumentParser:
        added = commands.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
        added.set_defaults(run=run)
        return added

    inspecting, drawing, converting, caching = map(command, (inspect, draw, convert, cache))
    for each in (inspecting, drawing, converting):
        each.add_argument("model", type=Path, help=f"a file that ends in {_endings(_READERS)}")
        each.add_argument("--format", choices=_READERS, help="the model's, if its name hides it")
    for each in (inspecting, drawing):
        each.add_argument("--scope", help="show only this name scope")
        each.add_argument("--depth", type=int, help="fold name scopes below this many levels")
    view = inspecting.add_mutually_exclusive_group()
    view.add_argument("--all", action="store_true", help="list every row, however many")
    view.add_argument("--json", action="store_true", help="list every variable as JSON")
    view.add_argument("--why", metavar="NAME", help="explain this variable's dtype")
    drawing.add_argument("picture", type=Path, help="a .svg, .png, .pdf or .dot file to write")
    drawing.add_argument("--backward", action="store_true", help="add the loss's gradients")
    drawing.add_argument("--fused", action="store_true", help="box the ops by compiled kernel")
    converting.add_argument("target", type=Path, help=f"a {_endings(_WRITERS)} file to write")
    converting.add_argument("--precision", choices=_PRECISIONS, help="convert all floats")
    caching.add_argument("--clear", action="store_true", help="empty it")
    return parser


def inspect(given: Namespace) -> None:
    """List the dtypes and shapes of a model."""
    sd = _read(given)
    if given.why is not None:
        print(sd.explain_dtype(given.why))
    elif given.json:
        variables = [_described(x) for x in in_scope(sd.graph, given.scope)]
        listing = {"inputs": sd.inputs(), "outputs": sd.outputs(), "variables": variables}
        print(json.dumps(listing, indent=1))
    else:
        print(sd.summary(given.depth, scope=given.scope, max_rows=None if given.all else 200))


def draw(given: Namespace) -> None:
    """Draw a model's graph."""
    views = {key: getattr(given, key) for key in ("depth", "scope", "backward", "fused")}
    _read(given).draw(given.picture, **views)


def convert(given: Namespace) -> None:
    """Write a model in another format or precision."""
    write = _for_ending(given.target, _WRITERS)
    sd = _read(given)
    write(sd.with_precision(given.precision) if given.precision else sd, given.target)


def cache(given: Namespace) -> None:
    """Show or clear the disk cache of compiled code."""
    from samediff.runtime import disk_cache  # It loads the compiler.

    entries = disk_cache.entries()
    for _, path in entries if given.clear else ():
        path.unlink(missing_ok=True)
    size = format_bytes(sum(status.st_size for status, _ in entries), " bytes")
    held = f"{counted(len(entries), 'compiled function')}, {size}"
    print(f"{disk_cache.cache_folder()}: {'removed ' * given.clear}{held}")


def _read(given: Namespace) -> SameDiff:
    read = _READERS[given.format] if given.format else _for_ending(given.model, _READERS)
    sd = read(given.model)
    if read is not _READERS["sd"]:  # The line that imported it is ours, and would tell nothing.
        for op in Unfolded(sd.ops()).ops:
            op.site = Site(given.model.name, 0, "")
    return sd


def _for_ending(path: Path, table: dict[str, Any]) -> Any:
    ending = path.suffix.lower().removeprefix(".")
    if ending not in table:
        raise ArgumentError(f"the name {path.name!r} must end in {_endings(table)}")
    return table[ending]


def _endings(table: dict[str, Any]) -> str:
    return " or ".join(f".{ending}" for ending in table)


def _described(x: SDVariable) -> dict[str, Any]:
    return {
        "name": x.name,
        "type": x.variable_type.value,
        "op": x.creator and x.creator.op_name,
        "inputs": [arg.name or None for arg in x.creator.args] if x.creator else [],
        "dtype": str(x.dtype),
        "shape": x.shape,
    }
