"""Parsing a model, and reading its tensors from the file or from beside it."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from samediff.errors import FileFormatError, NewerFileError
from samediff.formats.importing.builder import read_source
from samediff.formats.importing.guard import claim_implied
from samediff.formats.onnx.dtypes import dtype_of
from samediff.graph.dtypes import Array

# The rules follow the specification up to this version of the default domain.
NEWEST_OPSET = 29


def opsets_of(proto: Any) -> dict[str, int]:
    """The version of each domain that a model or a function uses."""
    return {domain_of(entry): entry.version for entry in proto.opset_import}


def domain_of(proto: Any) -> str:
    return "" if proto.domain == "ai.onnx" else str(proto.domain)


class ModelFile:
    """A parsed model, and the place that its external data may come from."""

    def __init__(self, source: Any) -> None:
        is_parsed = isinstance(source, onnx.ModelProto)
        in_memory = is_parsed or isinstance(source, bytes | bytearray | memoryview)
        self._path = None if in_memory else Path(source)
        self.model: Any = source if is_parsed else self._parse(read_source(source))
        if not self.model.HasField("graph") or not self.model.opset_import:
            raise self._damaged("it has no graph or no opset")
        if (opset := opsets_of(self.model).get("", 0)) > NEWEST_OPSET:
            raise NewerFileError(f"the model has opset {opset}; the newest known is {NEWEST_OPSET}")

    def _parse(self, data: bytes) -> Any:
        try:
            return onnx.ModelProto.FromString(data)
        except DecodeError:
            raise self._damaged("it cannot be parsed") from None

    def _damaged(self, cause: str) -> FileFormatError:
        subject = "the data" if self._path is None else repr(str(self._path))
        return FileFormatError(f"{subject} is truncated or is not an ONNX model: {cause}")

    def array(self, tensor: Any) -> Array:
        dtype = dtype_of(tensor.data_type)
        try:
            if tensor.data_location == tensor.EXTERNAL:
                little = np.frombuffer(self._external_bytes(tensor), dtype)
                return little.reshape(tuple(tensor.dims))
            return np.asarray(onnx.numpy_helper.to_array(tensor), dtype)
        except FileFormatError:
            raise
        except (ValueError, OSError) as error:
            raise FileFormatError(f"the tensor {tensor.name!r} cannot be read: {error}") from None

    def sparse_array(self, sparse: Any) -> Array:
        values, places = self.array(sparse.values), self.array(sparse.indices)
        claim_implied(math.prod(sparse.dims) * values.itemsize)
        dense = np.zeros(tuple(sparse.dims), values.dtype)
        try:
            (dense if places.ndim > 1 else dense.reshape(-1))[(*np.atleast_2d(places.T),)] = values
        except (IndexError, ValueError) as error:
            raise FileFormatError(f"a sparse tensor cannot be read: {error}") from None
        return dense

    def _external_bytes(self, tensor: Any) -> bytes:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = entries.get("location", "")
        subject = f"the tensor {tensor.name!r} is stored in {location!r}"
        if self._path is None:
            raise FileFormatError(f"{subject}, so the model must be given by its path")
        # A model hub's cache links both the model and its data into one other folder.
        folders = (self._path.parent.resolve(), self._path.resolve().parent)
        path = (self._path.parent / location).resolve()
        if Path(location).is_absolute() or not any(map(path.is_relative_to, folders)):
            raise FileFormatError(f"{subject}, which is outside the model's folder")
        if not path.is_file():
            raise FileFormatError(f"{subject}, but there is no such file")
        offset, size = int(entries.get("offset", 0)), path.stat().st_size
        length = int(entries.get("length", size - offset))
        if min(offset, length) < 0 or offset + length > size:
            raise FileFormatError(f"{subject}, which is truncated")
        with path.open("rb") as file:
            file.seek(offset)
            return bytes(file.read(length))
