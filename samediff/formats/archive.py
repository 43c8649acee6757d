"""The container: an uncompressed zip of one JSON document and .npy arrays."""

import json
import math
import os
import struct
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from io import BufferedReader, BytesIO
from itertools import count
from typing import IO, Any, cast
from zipfile import ZIP_STORED, ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy
from zlib_ng.zlib_ng import crc32, crc32_combine

from samediff.cores import thread_count
from samediff.errors import FileFormatError, NewerFileError, UnsupportedError
from samediff.formats.atomic import PathLike, replacing
from samediff.graph.dtypes import Array, as_dtype

Document = dict[str, Any]

VERSION = 1
DOCUMENT = "samediff.json"
MOST_DOCUMENT_BYTES = 256 << 20
MOST_NESTING = 100

# What precedes each member: a signature, and in the end the lengths of its name and extra field.
_MEMBER_HEADER = struct.Struct("<4s22xHH")
_SIGNATURE = b"PK\x03\x04"
# Small enough to be still in cache when its checksum is taken.
_CHUNK_BYTES = 4 << 20
_MOST_READERS = 4
_TOO_DEEP = f"its description is nested more than {MOST_NESTING} deep"


def write_archive(path: PathLike, document: Document, arrays: Mapping[str, Array]) -> None:
    """Write the file in one atomic step. `arrays` are keyed by the names of their members."""
    document = {"format": "samediff", "version": VERSION, **document}
    text = json.dumps(document, allow_nan=False, separators=(",", ":")).encode()
    if excess := _too_long(len(text)) or _too_deep(document):
        raise UnsupportedError(f"the graph cannot be saved: {excess}")
    with (
        replacing(path) as draft,
        draft.open("wb") as file,
        ThreadPoolExecutor(1) as helper,
        ZipFile(cast(IO[bytes], _WriteBehind(file, helper)), "w") as archive,
    ):
        archive.writestr(ZipInfo(DOCUMENT), text)
        for name, array in arrays.items():
            with archive.open(ZipInfo(name), "w", force_zip64=array.nbytes > 1 << 30) as member:
                header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
                npy.write_array_header_1_0(member, header)
                member.writelines(_chunks(array))


class _WriteBehind:
    """A file whose large writes go on in `helper`, while the next chunk's checksum is taken."""

    def __init__(self, file: IO[bytes], helper: Executor) -> None:
        self._file, self._helper = file, helper
        self._writing: Future[int] | None = None

    def write(self, data: bytes) -> int:
        file = self._settled()
        if len(data) < _CHUNK_BYTES:
            return file.write(data)
        self._writing = self._helper.submit(lambda: file.write(data))
        return len(data)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._settled(), name)

    def _settled(self) -> IO[bytes]:
        if self._writing is not None:
            self._writing.result()
        return self._file


def read_archive(path: PathLike) -> tuple[Document, dict[str, Array]]:
    """The document and the arrays. It allocates no more for arrays than the file's size."""
    readers = min(thread_count(), _MOST_READERS)
    with open(path, "rb") as file, reading(path):
        members = _members(file)
        document = _read_document(file, members.pop(DOCUMENT))
        with ThreadPoolExecutor(readers) as helpers:
            return document, {
                name: _read_array(file, member, helpers)
                for name, member in members.items()
                if name.endswith(".npy")
            }


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Make whatever goes wrong with a file's content an error that names the file."""
    try:
        yield
    except FileFormatError as error:
        error.reason = f"cannot load {os.fspath(path)!r}: {error.reason}"
        raise
    except MemoryError:
        raise
    except Exception as error:
        detail = f"{error} is missing" if type(error) is KeyError else error
        raise FileFormatError(
            f"cannot load {os.fspath(path)!r}: it is damaged: {detail!s:.500}"
        ) from error


def _members(file: BufferedReader) -> dict[str, ZipInfo]:
    start = file.read(_MEMBER_HEADER.size + len(DOCUMENT))
    try:
        members = {member.filename: member for member in ZipFile(file).infolist()}
    except Exception:
        members = {}
    if DOCUMENT not in members:
        if start.endswith(DOCUMENT.encode()):
            raise ValueError("its table of contents is lost, perhaps because it was cut short")
        raise FileFormatError(
            "it is not a samediff file" if start else "it is empty",
            "SameDiff.load opens what sd.save wrote. For safetensors, use sd.load_weights.",
        )
    for member in members.values():
        if member.compress_type != ZIP_STORED:
            raise ValueError(f"{member.filename} is compressed")
    if sum(member.file_size for member in members.values()) > os.fstat(file.fileno()).st_size:
        raise ValueError("its parts claim more bytes than it has")
    return members


def _seek(file: BufferedReader, member: ZipInfo) -> None:
    file.seek(member.header_offset)
    signature, *lengths = _MEMBER_HEADER.unpack(file.read(_MEMBER_HEADER.size))
    if signature != _SIGNATURE:
        raise ValueError(f"{member.filename} is not where it should be")
    file.seek(sum(lengths), os.SEEK_CUR)


def _verify(member: ZipInfo, checksum: int) -> None:
    if checksum != member.CRC:
        raise ValueError(f"{member.filename} fails its checksum")


def _read_document(file: BufferedReader, member: ZipInfo) -> Document:
    if excess := _too_long(member.file_size):
        raise FileFormatError(excess)
    _seek(file, member)
    text = file.read(member.file_size)
    _verify(member, crc32(text))
    try:
        document: Document = json.loads(text)
    except RecursionError:
        raise FileFormatError(_TOO_DEEP) from None
    version = document["version"]
    if document["format"] != "samediff" or type(version) is not int or version < 1:
        raise ValueError("it does not state its format and version")
    if version > VERSION:
        raise NewerFileError(
            f"it has format version {version}, but this release reads only up to {VERSION}",
            "Upgrade samediff.",
        )
    if excess := _too_deep(document):
        raise FileFormatError(excess)
    return document


def _read_array(file: BufferedReader, member: ZipInfo, helpers: Executor) -> Array:
    """Read straight into the array. Threads share the reading and the checksums."""
    _seek(file, member)
    start = file.read(npy.MAGIC_LEN + 2)
    start += file.read(int.from_bytes(start[-2:], "little"))
    array = _allocate(BytesIO(start), member.file_size - len(start), member.filename)
    chunks, offsets = list(_chunks(array)), count(file.tell(), _CHUNK_BYTES)

    def read(chunk: memoryview, offset: int) -> int:
        if os.preadv(file.fileno(), [chunk], offset) != len(chunk):
            raise ValueError(f"{member.filename} is cut short")
        return crc32(chunk)

    checksum = crc32(start)
    parts = helpers.map(read, chunks, offsets) if chunks[1:] else map(read, chunks, offsets)
    for chunk, part in zip(chunks, parts):
        checksum = crc32_combine(checksum, part, len(chunk))
    _verify(member, checksum)
    return array


def _allocate(header: BytesIO, size: int, name: str) -> Array:
    if npy.read_magic(header) != (1, 0):
        raise ValueError(f"{name} is not in version 1.0 of the .npy format")
    shape, fortran_order, dtype = npy.read_array_header_1_0(header)
    # The .npy format knows bfloat16 only as two raw bytes.
    dtype = as_dtype("bfloat16") if dtype == np.dtype("V2") else dtype
    if fortran_order or not dtype.isnative or math.prod(shape) * as_dtype(dtype).itemsize != size:
        raise ValueError(f"{name} does not hold the little-endian, C-ordered array that it claims")
    return np.empty(shape, as_dtype(dtype))


def _chunks(array: Array) -> Iterator[memoryview]:
    data = array.reshape(-1).view(np.uint8).data
    return (data[start : start + _CHUNK_BYTES] for start in range(0, len(data), _CHUNK_BYTES))


def _too_long(size: int) -> str | None:
    if size > MOST_DOCUMENT_BYTES:
        return f"its description takes more than {MOST_DOCUMENT_BYTES:,} bytes"
    return None


def _too_deep(document: Document) -> str | None:
    level: list[Any] = [document]
    for _ in range(MOST_NESTING):
        inside = (x for tree in level for x in (tree.values() if type(tree) is dict else tree))
        level = [x for x in inside if type(x) in (dict, list)]
    return _TOO_DEEP if level else None
