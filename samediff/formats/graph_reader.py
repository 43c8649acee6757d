"""A graph from JSON. Each op is recorded anew, so every dtype and shape is inferred, not read."""

from collections.abc import Sequence
from dataclasses import dataclass

from samediff.errors import FileFormatError, SameDiffError, UnknownOpError
from samediff.formats.bodies import form_of
from samediff.formats.graph_writer import Record
from samediff.formats.values import Attachments, Decoder, expect
from samediff.graph.composite import CompositeOp
from samediff.graph.dtypes import as_dtype
from samediff.graph.editing import check_trainable
from samediff.graph.function import DifferentialFunction
from samediff.graph.graph import Graph
from samediff.graph.listing import Listing
from samediff.graph.names import Names
from samediff.graph.shapes import declared_shape
from samediff.graph.site import Site
from samediff.graph.trees import leaves
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable, VariableType, as_variable


def read_graph(record: Record, attachments: Attachments, graph: Graph) -> None:
    """Fill the empty `graph`."""
    with graph.entered():
        _Reader(record["variables"], attachments, graph).read(record)


class _Reader:
    def __init__(self, table: list[Record], attachments: Attachments, graph: Graph) -> None:
        self._table, self._attachments, self._graph = expect(table, list), attachments, graph
        self._decode = Decoder(attachments, self.variable)
        self._made: dict[int, SDVariable] = {}

    def read(self, record: Record) -> None:
        self.record_ops(record["ops"])
        self._list_by_name([self.variable(number) for number in range(len(self._table))])
        self._graph.set_loss_variables(self._listed(record["losses"]))
        self._graph.declared_outputs = self._listed(record["outputs"])

    def _list_by_name(self, variables: list[SDVariable]) -> None:
        """Recording gave the ops default names, which the saved ones have replaced."""
        graph = self._graph
        known = set(variables)
        defaults = [x for x in graph.variables.values() if x not in known]
        graph.names, graph.variables = Names(), Listing()
        for x in variables:
            if x.scope is graph and (x.name or x.constant_value is None):
                graph.names.claim_exactly(x.name)
                graph.variables.enter(x)
        graph.names.taken.update(x.name for x in variables)
        for x in defaults:  # Constants for array arguments that the file leaves to their defaults.
            x.name = graph.names.claim(None, "sd_var")
            graph.variables.enter(x)

    def _listed(self, numbers: list[int]) -> list[SDVariable]:
        return [self._graph.find(self.variable(number).name) for number in expect(numbers, list)]

    def variable(self, number: int) -> SDVariable:
        """A leaf is made on first use, since its shape may refer to the results of earlier ops."""
        if number not in self._made:
            self.define([number], [self._leaf(self._entry(number))])
        return self._made[number]

    def define(self, numbers: list[int], variables: Sequence[SDVariable]) -> None:
        if len(numbers) != len(variables):
            raise ValueError(f"{len(numbers)} variables are listed where {len(variables)} belong")
        for number, x in zip(numbers, variables):
            entry = self._entry(number)
            if self._made.setdefault(number, x) is not x:
                raise ValueError(f"variable {number} is defined twice")
            x.name = expect(entry.get("name", ""), str)
            x.watched = expect(entry.get("differentiated", False), bool)

    def _entry(self, number: int) -> Record:
        if not 0 <= expect(number, int) < len(self._table):
            raise ValueError(f"there is no variable {number}")
        entry: Record = expect(self._table[number], dict)
        return entry

    def _leaf(self, entry: Record) -> SDVariable:
        kind = entry["kind"]
        if kind == "number":
            number = expect(self._decode(entry["value"]), float, int, complex)
            return as_variable(number, self._graph)
        if kind == "placeholder":
            shape = self._decode(entry["shape"])
            sizes = None if shape is None else declared_shape(expect(shape, tuple))
            described = TensorType(as_dtype(expect(entry["dtype"], str)), sizes)
            return SDVariable(self._graph, described, VariableType.PLACEHOLDER)
        if kind not in ("variable", "constant"):
            raise ValueError(f"nothing defines the variable {entry!r:.80} before it is used")
        array, role = self._attachments.take_array(entry["array"]), VariableType(kind)
        check_trainable(role, array.dtype, entry.get("name"))
        return SDVariable(self._graph, TensorType(array.dtype, array.shape), role, value=array)

    def record_ops(self, records: list[Record]) -> None:
        for record in expect(records, list):
            outputs = self._record(record)
            self.define(record["outputs"], outputs)
            if outputs and (op := outputs[0].creator) is not None:
                op.own_name, op.site = outputs[0].name, _site(record.get("site"))

    def _record(self, record: Record) -> Sequence[SDVariable]:
        kind = self._op_class(record)
        form = form_of(kind)
        arguments = {
            key: _SavedBody(self, x["body"]) if form and key in form.bodies else self._decode(x)
            for key, x in record["arguments"].items()
        }
        inputs = [self.variable(number) for number in record.get("inputs", ())]
        try:
            if form:
                return leaves(form.load(*inputs, **arguments))
            if issubclass(kind, CompositeOp):
                return leaves(kind.definition(**arguments))
            # A custom op's __init__ has done its work: the arguments are the attributes it left.
            op = object.__new__(kind).with_properties(arguments)
            return op.apply(*inputs)
        except FileFormatError:
            raise
        except (SameDiffError, AttributeError, TypeError) as error:
            if not record.get("custom"):
                raise ValueError(f"{kind.op_name}: {getattr(error, 'reason', error)}") from error
            raise FileFormatError(
                f"the custom op {kind.op_name!r} does not take its saved arguments: {error}",
                "Has its definition changed since the file was written?",
            ) from error

    def _op_class(self, record: Record) -> type[DifferentialFunction]:
        if "class" in record:
            attached: type[DifferentialFunction] = self._attachments.get_object(
                record["class"]["object"]
            )
            return attached
        name = expect(record["op"], str)
        built_in = DifferentialFunction.built_in.get(name)
        if record.get("custom"):
            kind = DifferentialFunction.registry.get(name)
            if kind is None or kind is built_in:
                raise UnknownOpError(
                    f"it uses the custom op {name!r}, which is not registered",
                    "Import the module that defines it first: a file holds no code.",
                )
            return kind
        if built_in is None or name.startswith("_"):
            raise UnknownOpError(
                f"it uses the op {name!r}, which this release does not have", "Upgrade samediff."
            )
        return built_in


@dataclass(frozen=True)
class _SavedBody:
    reader: _Reader
    record: Record

    def __call__(self, *arguments: SDVariable) -> list[SDVariable]:
        self.reader.define(self.record["parameters"], arguments)
        self.reader.record_ops(self.record["ops"])
        return [self.reader.variable(number) for number in self.record["results"]]

    @property
    def gradient(self) -> _SavedBody:
        return _SavedBody(self.reader, self.record["gradient"])


def _site(record: Record | None) -> Site:
    if record is None:
        return Site("unknown", 0, "")
    return Site(
        expect(record["file"], str), expect(record["line"], int), expect(record["code"], str)
    )
