"""Loads the object files that LLVM writes for x86-64 Linux, without LLVM.

They hold position-independent code and constants, and no writable data.
"""

import ctypes
import mmap
import struct
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

_SYMBOL_TABLE, _RELOCATION_TABLE = 2, 4
_OCCUPIES_MEMORY = 2
_UNDEFINED = 0
# A library may lie too far away for a 32-bit offset. So it is reached through a stub, which is a
# jump to the address that follows it.
_JUMP = bytes.fromhex("ff25 02000000 cccc")

_process = ctypes.CDLL(None, use_errno=True)
_process.mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


class _Relocation(IntEnum):
    """As the System V ABI for x86-64 numbers them. Each is a 32-bit offset from its own place."""

    PC32 = 2
    PLT32 = 4
    GOTPCREL = 9
    GOTPCRELX = 41
    REX_GOTPCRELX = 42


class _Section(NamedTuple):
    type: int
    flags: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int


class _Symbol(NamedTuple):
    name: str
    section: int
    offset: int


class _ObjectFile:
    def __init__(self, data: bytes) -> None:
        self._data = data
        start, count = struct.unpack_from("<40xQ12xH", data)
        headers = struct.iter_unpack("<4xIQ8xQQIIQ8x", data[start : start + 64 * count])
        self.sections = [_Section(*header) for header in headers]
        table = next(section for section in self.sections if section.type == _SYMBOL_TABLE)
        names = self.content(self.sections[table.link])
        self.symbols = [
            _Symbol(names[name : names.index(0, name)].decode(), section, offset)
            for name, section, offset in struct.iter_unpack("<I2xHQ8x", self.content(table))
        ]

    def content(self, section: _Section) -> bytes:
        return self._data[section.offset : section.offset + section.size]

    def relocations(self) -> Iterator[tuple[int, ...]]:
        """The section and the offset to patch, the kind, the symbol and what to add to it."""
        for section in self.sections:
            if section.type == _RELOCATION_TABLE:
                for entry in struct.iter_unpack("<QIIq", self.content(section)):
                    yield section.info, *entry


class _Image:
    """The files' sections one after another, with what they refer to filled in."""

    def __init__(self, files: Sequence[_ObjectFile], imports: Mapping[str, int]) -> None:
        self.content = bytearray()
        self.offsets: dict[str, int] = {}
        self._imports = imports
        self._stubs: dict[str, int] = {}
        placed = [(file, self._place(file)) for file in files]
        for file, starts in placed:
            self._relocate(file, starts)

    def _append(self, content: bytes, alignment: int) -> int:
        self.content += bytes(-len(self.content) % alignment) + content
        return len(self.content) - len(content)

    def _place(self, file: _ObjectFile) -> dict[int, int]:
        starts = {
            number: self._append(file.content(section), max(section.alignment, 64))
            for number, section in enumerate(file.sections)
            if section.flags & _OCCUPIES_MEMORY
        }
        defined = (symbol for symbol in file.symbols if symbol.section in starts)
        self.offsets |= {name: starts[section] + offset for name, section, offset in defined}
        return starts

    def _relocate(self, file: _ObjectFile, starts: Mapping[int, int]) -> None:
        for patched, where, kind, number, addend in file.relocations():
            name, section, offset = file.symbols[number]
            if _Relocation(kind) >= _Relocation.GOTPCREL:
                target = self._stub(name) + len(_JUMP)
            elif section != _UNDEFINED:
                target = starts[section] + offset
            else:
                target = self.offsets[name] if name in self.offsets else self._stub(name)
            place = starts[patched] + where
            struct.pack_into("<i", self.content, place, target + addend - place)

    def _stub(self, name: str) -> int:
        if name not in self._stubs:
            address = self._imports.get(name) or ctypes.cast(_process[name], ctypes.c_void_p).value
            self._stubs[name] = self._append(_JUMP + struct.pack("<Q", address), 16)
        return self._stubs[name]


def load(
    files: Sequence[bytes], exports: Sequence[str], imports: Mapping[str, int]
) -> tuple[dict[str, int], object]:
    """The address of each export, and what keeps the code in memory."""
    image = _Image([*map(_ObjectFile, files)], imports)
    memory = mmap.mmap(-1, len(image.content), mmap.MAP_PRIVATE)
    memory.write(image.content)
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    if _process.mprotect(start, len(memory), mmap.PROT_READ | mmap.PROT_EXEC):
        raise OSError(ctypes.get_errno(), "The system does not let this process run compiled code")
    return {name: start + image.offsets[name] for name in exports}, memory
