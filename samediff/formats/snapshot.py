"""All that a SameDiff holds, as JSON and arrays. Files, pickles and copies are made from it."""

from typing import Any, NamedTuple

import numpy as np

from samediff.errors import ArgumentError, FileFormatError
from samediff.formats.archive import Document, read_archive, reading, write_archive
from samediff.formats.atomic import PathLike
from samediff.formats.graph_reader import read_graph
from samediff.formats.graph_writer import write_graph
from samediff.formats.values import Attachments, expect
from samediff.graph.graph import Graph
from samediff.training.state import TrainingState


class Model(NamedTuple):
    """The parts of a SameDiff that have state."""

    graph: Graph
    initializer: np.random.Generator
    # None to leave it out.
    training: TrainingState | None


class Snapshot(NamedTuple):
    """It shares the model's arrays, so it must be written or copied before they change."""

    document: Document
    attachments: Attachments


def take_snapshot(model: Model, *, for_file: bool) -> Snapshot:
    attachments = Attachments({}, None if for_file else [])
    document = write_graph(model.graph, attachments) | {"random": _random_state(model)}
    if model.training is not None:
        state, arrays = model.training.to_record()
        members = {key: attachments.add_array(array) for key, array in arrays.items()}
        document["training"] = {"state": state, "arrays": members}
    return Snapshot(document, attachments)


def restore(snapshot: Snapshot, model: Model) -> None:
    """Fill an empty model, which takes over the snapshot's arrays."""
    document, attachments = snapshot
    read_graph(document, attachments, model.graph)
    _restore_random_state(document["random"], model)
    if model.training is not None and (training := document.get("training")) is not None:
        arrays = {key: attachments.take_array(member) for key, member in training["arrays"].items()}
        try:
            model.training.restore(training["state"], arrays)
        except ArgumentError as error:  # Such as a user's updater that has not been defined.
            raise FileFormatError(error.reason, error.hint) from None


def copy(source: Model, target: Model) -> None:
    document, attachments = take_snapshot(source, for_file=False)
    attachments.arrays = {member: array.copy() for member, array in attachments.arrays.items()}
    restore(Snapshot(document, attachments), target)


def save(model: Model, path: PathLike) -> None:
    document, attachments = take_snapshot(model, for_file=True)
    write_archive(path, document, attachments.arrays)


def load(path: PathLike, model: Model) -> None:
    document, arrays = read_archive(path)
    with reading(path):
        restore(Snapshot(document, Attachments(arrays)), model)


def _random_state(model: Model) -> dict[str, Any]:
    seed, calls = model.graph.random_state.get_arr().tolist()
    return {
        "seed": seed,
        "calls": calls,
        "streams": model.graph.random_streams,
        "initializer": model.initializer.bit_generator.state,
    }


def _restore_random_state(record: dict[str, Any], model: Model) -> None:
    counters = [expect(record[key], int) for key in ("seed", "calls")]
    model.graph.random_state.set_array(np.array(counters, np.uint64))
    model.graph.random_streams = expect(record["streams"], int)
    model.initializer.bit_generator.state = record["initializer"]
