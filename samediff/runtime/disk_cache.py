"""Object code kept between runs. The cache only ever saves time: any fault in it means a miss."""

import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

import samediff.compiler
import samediff.graph
import samediff.ops.primitives
import samediff.passes

_MOST_BYTES = 256 << 20
_DIGEST_BYTES = 32


def cache_folder() -> Path:
    return Path(os.environ.get("SAMEDIFF_CACHE_DIR") or platformdirs.user_cache_path("samediff"))


def cached(description: str, build: Callable[[], bytes]) -> bytes:
    """What `build` gives for this description, with this compiler and this Python."""
    key = hashlib.sha256(_compiler_digest() + description.encode()).hexdigest()
    path = cache_folder() / f"{key}.o"
    with suppress(OSError):
        if (code := _read(path)) is not None:
            return code
    code = build()
    with suppress(OSError):
        _write(path, code)
    return code


def entries() -> list[tuple[os.stat_result, Path]]:
    """The cached files, the least recently used first."""
    found = []
    for path in cache_folder().glob("[0-9a-f]" * 64 + ".o*"):
        with suppress(OSError):  # Another process may be evicting it.
            found.append((path.stat(), path))
    return sorted(found, key=lambda entry: entry[0].st_mtime)


def _checksum(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


def _read(path: Path) -> bytes | None:
    # Opening a pipe would otherwise wait for a writer.
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        # It will be run, so nobody else may have written it.
        status, content = os.fstat(file.fileno()), file.read() or b""
    checksum, code = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
    if status.st_uid != os.getuid() or status.st_mode & 0o022 or checksum != _checksum(path, code):
        return None
    with suppress(OSError):
        path.touch()
    return code


def _write(path: Path, code: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(prefix=path.name, dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(_checksum(path, code) + code)
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)
    # Listing the folder is slow, so it happens about once for each sixty-fourth of the limit.
    if int(path.name[:8], 16) % (_MOST_BYTES // 64) < len(code):
        _evict()


def _evict() -> None:
    found = entries()
    excess = sum(status.st_size for status, _ in found) - _MOST_BYTES
    for status, path in found:
        if excess <= 0:
            break
        path.unlink(missing_ok=True)
        excess -= status.st_size


@cache
def _compiler_digest() -> bytes:
    """Covers the source that turns a plan into code, and the layout of Python's objects."""
    digest = hashlib.sha256(f"{sys.version} {sys.abiflags}".encode())
    for package in (samediff.compiler, samediff.passes, samediff.graph, samediff.ops.primitives):
        for path in sorted(Path(package.__path__[0]).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.digest()
