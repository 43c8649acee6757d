"""Weights alone, by name, in the safetensors format."""

import os
import re
from collections.abc import Sequence
from typing import Any

from samediff.errors import DTypeError, FileFormatError, UnknownNameError, suggest
from samediff.extras import import_extra
from samediff.formats.atomic import PathLike, replacing
from samediff.graph.dtypes import COMPLEX128
from samediff.graph.editing import Edit
from samediff.graph.graph import Graph, fitted_array, stored_array
from samediff.graph.variable import SDVariable

_DEFAULT_NAME = re.compile(r"(.*/)?sd_var(_\d+)?")


def save_weights(graph: Graph, path: PathLike, chosen: Sequence[SDVariable]) -> None:
    """By default every variable, and every constant that was given a name."""
    arrays = {}
    for x in chosen or _weights(graph):
        if x.dtype == COMPLEX128:
            raise DTypeError(f"{x.label} is complex128, which safetensors lacks", "Use sd.save.")
        arrays[x.name] = stored_array(x)
    safetensors = _safetensors()
    with replacing(path) as draft:
        safetensors.numpy.save_file(arrays, draft)


def load_weights(graph: Graph, path: PathLike, strict: bool) -> list[str]:
    """Store the file's arrays under their names, all or none of them, and return the names."""
    safetensors = _safetensors()
    try:
        with safetensors.safe_open(path, "numpy") as file:
            found = set(file.keys())
            if strict:
                _require_same_names(graph, found)
            stored = [x for x in _stored(graph) if x.name in found]
            constants = [x for x in stored if x.constant_value is not None]
            variables = [x for x in stored if x.constant_value is None]
            # Reading each variable twice keeps only one of them in memory at a time.
            for x in variables:
                fitted_array(x, file.get_tensor(x.name))
            with Edit.of(graph) as edit:
                for x in constants:
                    edit.set_leaf(x, "value", fitted_array(x, file.get_tensor(x.name)))
            for x in variables:
                graph.store(x, file.get_tensor(x.name))
    except safetensors.SafetensorError as error:
        reason = f"cannot load {os.fspath(path)!r}: it is damaged, or not in safetensors: {error}"
        raise FileFormatError(reason) from None
    return [x.name for x in stored]


def _stored(graph: Graph) -> list[SDVariable]:
    return [x for x in graph.variables.values() if x.value is not None]


def _weights(graph: Graph) -> list[SDVariable]:
    return [
        x for x in _stored(graph) if x.constant_value is None or not _DEFAULT_NAME.fullmatch(x.name)
    ]


def _require_same_names(graph: Graph, found: set[str]) -> None:
    stored = [x.name for x in _stored(graph)]
    leniency = "Pass strict=False to load only the names that both have."
    if extra := sorted(found.difference(stored)):
        reason = f"the graph has no variable or constant for {_listed(extra)} in the file"
        raise UnknownNameError(reason, suggest(extra[0], stored) or leniency)
    if missing := [x.name for x in graph.trainable() if x.name not in found]:
        raise UnknownNameError(f"the file has no array for {_listed(missing)}", leniency)


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:5])) + (f" and {len(names) - 5} more" if names[5:] else "")


def _safetensors() -> Any:
    import_extra("safetensors.numpy", "safetensors")
    return import_extra("safetensors", "safetensors")
