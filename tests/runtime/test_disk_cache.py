"""The cache only saves time. Whatever state it is in, results are right."""

import os
from unittest.mock import Mock

import numpy as np
import pytest

from samediff import SameDiff
from samediff.runtime import disk_cache
from samediff.runtime.disk_cache import cached
from tests.runtime.processes import finish, run, start


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMEDIFF_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def is_hit(description="graph"):
    build = Mock(return_value=description.encode() * 100)
    assert cached(description, build) == build.return_value
    return not build.called


def test_an_entry_is_built_once_and_is_private(folder):
    assert [is_hit("a"), is_hit("a"), is_hit("b")] == [False, True, False]
    assert not any(path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir()))


def test_graphs_that_differ_only_in_their_data_share_code_but_not_results(folder):
    def total(weights, factors, scalar):
        sd = SameDiff()
        return (sd.var("w", weights) * np.array(factors) * scalar).sum().eval()

    assert total([1.0, 2.0], [1.0, 3.0], 2) == 14
    entries = len(disk_cache.entries())
    assert total([3.0, 4.0], [5.0, 7.0], 2) == 86
    assert len(disk_cache.entries()) == entries
    assert total([3.0, 4.0], [5.0, 7.0], 3) == 129


def _replace_by_pipe(path):
    path.unlink()
    os.mkfifo(path)


DAMAGE = {
    "emptied": lambda path: path.write_bytes(b""),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "changed": lambda path: path.write_bytes(path.read_bytes()[:-1] + b"!"),
    "writable by others": lambda path: path.chmod(0o666),
    "a pipe": _replace_by_pipe,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_built_again(folder, damage):
    is_hit()
    DAMAGE[damage](*folder.iterdir())
    assert [is_hit(), is_hit()] == [False, True]


def test_an_entry_under_another_s_name_is_not_run(folder):
    is_hit("a")
    (a,) = folder.iterdir()
    is_hit("b")
    (b,) = set(folder.iterdir()) - {a}
    a.replace(b)
    assert not is_hit("b")


def test_another_user_s_entry_is_not_run(folder, monkeypatch):
    is_hit()
    monkeypatch.setattr(os, "getuid", Mock(return_value=os.getuid() + 1))
    assert not is_hit()


def test_a_folder_that_cannot_be_made(folder):
    folder.write_text("a file")
    assert [is_hit(), is_hit()] == [False, False]


def test_a_read_only_cache_is_still_read(folder, monkeypatch):
    is_hit("a")
    # Permissions do not bind root, who often runs tests.
    for module, name in [(os, "utime"), (disk_cache.tempfile, "mkstemp")]:
        monkeypatch.setattr(module, name, Mock(side_effect=PermissionError))
    assert [is_hit("a"), is_hit("b"), is_hit("b")] == [True, False, False]


def test_a_full_disk_leaves_nothing_behind(folder):
    run("""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        assert dense()()
    """)
    assert not any(folder.iterdir())


def test_the_least_recently_used_entries_go_and_other_files_stay(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "_MOST_BYTES", 4096)
    is_hit("old")
    os.utime(*folder.iterdir(), (0, 0))
    (folder / "notes.o").write_bytes(bytes(10_000))
    for i in range(40):
        is_hit(f"{i:03}")
    assert sum(status.st_size for status, _ in disk_cache.entries()) <= 4096
    assert (folder / "notes.o").exists()
    assert not is_hit("old")


def test_processes_share_a_folder(folder):
    for process in [start("assert dense()()") for _ in range(3)]:
        finish(process)
    assert [path.suffix for path in folder.iterdir()] == [".o", ".o"]  # The library and the graph.
    run("""
        import sys
        assert dense()()
        assert "samediff.compiler.machine.codegen" not in sys.modules
    """)
