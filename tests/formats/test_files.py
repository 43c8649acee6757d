"""Saving and loading."""

import os
import resource
import signal
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import pytest

from samediff import DifferentialFunction, Pattern, SameDiff, SDVariable, composite
from samediff.errors import (
    ArgumentError,
    FileFormatError,
    NewerFileError,
    OutOfRangeError,
    UnknownOpError,
    UnsupportedError,
)
from samediff.graph.dtypes import DTYPE_NAMES, as_dtype
from tests.formats import version_1
from tests.formats.support import document_of, members_of, reloaded, rewritten, write_members


class Configured(DifferentialFunction):
    op_name = "configured_for_files"

    def compute(self, x):
        return [x]


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    monkeypatch.setattr(DifferentialFunction, "registry", dict(DifferentialFunction.registry))


@pytest.fixture
def path(tmp_path):
    """A small saved graph."""
    sd = SameDiff("numpy")
    np.tanh(sd.var("w", np.arange(64.0))).rename("y")
    sd.save(tmp_path / "small.sd")
    return tmp_path / "small.sd"


def test_a_loaded_graph_goes_on_as_the_saved_one_does(tmp_path):
    sd = version_1.build()
    sd.output(version_1.FEEDS, training=True)
    loaded = reloaded(sd, tmp_path)
    assert loaded.summary() == sd.summary()

    def go_on(sd):
        sd.random.normal(shape=(2,), name="later")
        sd.var("fresh", shape=(2,), init="xavier")
        return sd.output(version_1.FEEDS, *sd.variables(), training=True)

    np.testing.assert_equal(go_on(loaded), go_on(sd))


def test_saving_what_was_loaded_gives_the_same_bytes(tmp_path):
    reloaded(version_1.build(), tmp_path).save(tmp_path / "again.sd")
    assert (tmp_path / "again.sd").read_bytes() == (tmp_path / "model.sd").read_bytes()


def test_arrays_of_every_dtype_and_shape(tmp_path):
    sd = SameDiff()
    for dtype in map(as_dtype, DTYPE_NAMES):
        for shape in ((), (0, 2), (2, 3)):
            sd.constant(np.arange(np.prod(shape)).reshape(shape), dtype=dtype)
    for got, want in zip(reloaded(sd, tmp_path).variables(), sd.variables(), strict=True):
        assert got.type == want.type and got.value.dtype is want.dtype
        assert got.value.tobytes() == want.value.tobytes()


def test_numpy_opens_the_arrays(path):
    (entry,) = [x for x in document_of(path)["variables"] if x.get("name") == "w"]
    with np.load(path) as members:
        np.testing.assert_array_equal(members[entry["array"]], np.arange(64.0))


def test_placeholders_that_share_open_sizes_or_have_no_rank(tmp_path):
    sd = SameDiff("numpy")
    x, anything = sd.placeholder("x", "float32", (None, 2)), sd.placeholder("anything")
    rows = sd.placeholder("rows", "float32", x.sizes[:1])
    sd.if_cond(x.sum() > 0, lambda: None, lambda: None)
    (sd.zeros(rows.sizes) + anything.sum()).rename("y")
    loaded = reloaded(sd, tmp_path)
    assert loaded["rows"].sizes[0] == loaded["x"].sizes[0] and loaded["anything"].shape is None
    assert loaded["y"].eval({"x": np.ones((3, 2)), "anything": [[1, 2]]}).tolist() == [3, 3, 3]
    loaded.replace_subgraphs_matching(Pattern("add", "a", "b"), lambda m: m["a"] - m["b"])
    assert loaded["y"].eval({"x": np.ones((1, 2)), "anything": 1}).tolist() == [-1]


def test_a_graph_whose_dtypes_were_converted(tmp_path):
    sd = SameDiff("numpy")
    x = sd.var("x", np.float32([0.1, 0.2]))
    total, _ = sd.scan(lambda total, row: (version_1.clipped_slope(total + row), None), x[0], x)
    sd.gradients(total, x, name="slope")
    sd.convert_data_types({x: "float64"})
    got, want = (graph["slope"].eval() for graph in (reloaded(sd, tmp_path), sd))
    assert got.dtype == np.float64 and got.tobytes() == want.tobytes()


def test_an_error_in_a_loaded_graph_shows_the_line_that_built_it(tmp_path):
    sd = SameDiff("numpy")
    sd.constant([1, 2])[sd.placeholder("i", "int64", ())].rename("picked")
    with pytest.raises(OutOfRangeError, match=r'test_files.py:\d+: .*rename\("picked"\)'):
        reloaded(sd, tmp_path)["picked"].eval({"i": 2})
    assert os.path.dirname(__file__).encode() not in (tmp_path / "model.sd").read_bytes()


def test_the_settings_of_a_custom_op_keep_their_types(tmp_path):
    settings = {
        "numbers": (1, 2**70, -0.0, np.inf, -np.inf, np.nan, 1j, True, None),
        "nested": {"variable": [slice(1, None), ...], (1, 2): "\udc80"},
        "numpy": [np.float32(0.1), np.uint8(3), np.arange(4).reshape(2, 2).T, np.dtype("int8")],
        "types": (float, np.float16),
    }
    sd = SameDiff("numpy")
    Configured(**settings)(sd.constant(1.0))
    assert repr(reloaded(sd, tmp_path).ops()[0].properties) == repr(settings)


def test_a_function_among_the_settings_is_refused_but_can_be_copied(path):
    before, sd = path.read_bytes(), SameDiff("numpy")
    Configured(rule=lambda x: x)(sd.constant(1.0))
    with pytest.raises(UnsupportedError, match=r"(?s)configured_for_files: .*lambda.*built at"):
        sd.save(path)
    assert path.read_bytes() == before
    assert sd.dup().ops()[0].rule is sd.ops()[0].rule


def scaled_by(factor):
    @composite
    def tanh(x: SDVariable) -> SDVariable:
        return x * factor

    return tanh


def test_a_custom_op_is_not_mistaken_for_a_built_in_one_of_its_name(tmp_path):
    sd = SameDiff("numpy")
    np.tanh(scaled_by(2)(sd.constant(0.25))).rename("y")
    assert reloaded(sd, tmp_path)["y"].eval() == np.tanh(0.5)


def test_two_custom_ops_of_one_name_are_refused_but_can_be_copied(path):
    sd = SameDiff("numpy")
    scaled_by(2)(scaled_by(3)(sd.constant(1)), name="y")
    with pytest.raises(UnsupportedError, match="two different ops that are both named 'tanh'"):
        sd.save(path)
    assert sd.dup()["y"].eval() == 6


def test_a_custom_op_must_be_registered_and_unchanged(path):
    sd = SameDiff("numpy")
    sd.checkpoint(scaled_by(2))(sd.constant(1))
    sd.save(path)
    del DifferentialFunction.registry["tanh"]
    with pytest.raises(UnknownOpError, match=r"small\.sd.*custom op 'tanh', which is not regis"):
        SameDiff.load(path)

    @composite
    def tanh(renamed: SDVariable) -> SDVariable:
        return renamed

    with pytest.raises(FileFormatError, match="definition changed"):
        SameDiff.load(path)


def test_a_file_from_a_later_release(path):
    document = document_of(path)
    document["ops"][0]["op"] = "invented_later"
    with pytest.raises(UnknownOpError, match="'invented_later', which this release does not"):
        SameDiff.load(rewritten(path, document))
    with pytest.raises(NewerFileError, match="version 2, but this release reads only up to 1"):
        SameDiff.load(rewritten(path, {"format": "samediff", "version": 2}))


def test_files_of_other_kinds(tmp_path):
    np.save(tmp_path / "a.npy", [1])
    np.savez(tmp_path / "a.npz", [1])
    (tmp_path / "empty").touch()
    for name, message in [("a.npy", "not a samediff"), ("a.npz", "not a same"), ("empty", "empty")]:
        with pytest.raises(FileFormatError, match=f"{name}': it is {message}"):
            SameDiff.load(tmp_path / name)
    with pytest.raises(FileNotFoundError):
        SameDiff.load(tmp_path / "missing")


def test_a_file_that_was_cut_short(path):
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(FileFormatError, match=r"damaged: .*cut short"):
        SameDiff.load(path)


def test_an_array_of_objects_is_never_unpickled(path, tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}]))
    members = members_of(path) | {"arrays/0.npy": (tmp_path / "objects.npy").read_bytes()}
    with pytest.raises(FileFormatError, match="not a supported dtype"):
        SameDiff.load(write_members(path, members))


def test_the_limits_on_size(path, monkeypatch):
    members = members_of(path)
    boastful = members["arrays/0.npy"].replace(b"(64,), }" + b" " * 12, b"(64000000000000,), }")
    with pytest.raises(FileFormatError, match="does not hold"):
        SameDiff.load(write_members(path, members | {"arrays/0.npy": boastful}))
    with pytest.raises(FileFormatError, match="is compressed"):
        SameDiff.load(write_members(path, members, zipfile.ZIP_DEFLATED))
    monkeypatch.setattr("samediff.formats.archive.MOST_DOCUMENT_BYTES", 100)
    with pytest.raises(FileFormatError, match="more than 100 bytes"):
        SameDiff.load(write_members(path, members))


@pytest.mark.parametrize("depth", [200, 200_000])
def test_the_limit_on_nesting(path, depth):
    text = f'{{"format": "samediff", "version": 1, "ops": {"[" * depth}{"]" * depth}}}'
    with pytest.raises(FileFormatError, match="nested more than 100 deep"):
        SameDiff.load(write_members(path, {"samediff.json": text}))


def test_what_is_too_deep_to_load_is_not_saved(path):
    nested = ()
    for _ in range(100):
        nested = (nested,)
    sd = SameDiff("numpy")
    Configured(nested=nested)(sd.constant(1.0))
    with pytest.raises(UnsupportedError, match="nested more than 100 deep"):
        sd.save(path)


def test_a_long_graph(tmp_path):
    sd = SameDiff("numpy")
    y = sd.var("x", 0.0)
    for _ in range(2000):
        y = y + 1
    assert reloaded(sd, tmp_path).summary() == sd.summary()


def test_no_second_copy_of_the_weights_is_made(tmp_path):
    sd, size = SameDiff("numpy"), 16 << 20
    w = sd.var("w", np.arange(size // 8.0))
    tracemalloc.start()
    try:
        sd.save(tmp_path / "large.sd")
        saving = tracemalloc.get_traced_memory()[1]
        loaded = SameDiff.load(tmp_path / "large.sd")
        loading = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert saving < 0.1 * size and loading < 1.1 * size
    np.testing.assert_array_equal(loaded["w"].value, w.value)


def test_damage_in_any_chunk_of_an_array_is_found(path, monkeypatch):
    monkeypatch.setattr("samediff.formats.archive._CHUNK_BYTES", 100)
    loaded = SameDiff.load(path)
    np.testing.assert_array_equal(loaded["w"].value, np.arange(64.0))
    content = path.read_bytes()
    for element in np.float64([1, 30, 63]):
        path.write_bytes(content.replace(element.tobytes(), (-element).tobytes()))
        with pytest.raises(FileFormatError, match=r"damaged: arrays/0\.npy fails its checksum"):
            SameDiff.load(path)


KILLED_WHILE_SAVING = """
import os, signal, sys
import samediff
sd = samediff.SameDiff()
sd.var("other", [1.0])
os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
sd.save(sys.argv[1])
"""


def test_a_process_that_is_killed_while_saving_leaves_the_old_file(path):
    done = subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING, path], check=False)
    assert done.returncode == -signal.SIGKILL
    assert "w" in SameDiff.load(path)


def test_a_save_that_runs_out_of_room_leaves_the_old_file_and_nothing_else(path):
    sd, limits = SameDiff(), resource.getrlimit(resource.RLIMIT_FSIZE)
    sd.var("large", shape=3_000_000)
    resource.setrlimit(resource.RLIMIT_FSIZE, (6_000_000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            sd.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(path.parent.iterdir()) == [path] and "w" in SameDiff.load(path)


def test_a_save_follows_links_and_keeps_permissions(path, tmp_path):
    path.chmod(0o640)
    (tmp_path / "link").symlink_to(path)
    SameDiff().save(tmp_path / "link")
    assert (tmp_path / "link").is_symlink() and SameDiff.load(path).variables() == []
    assert path.stat().st_mode & 0o777 == 0o640


def test_places_that_cannot_take_a_file(tmp_path):
    with pytest.raises(ArgumentError, match="not a regular file"):
        SameDiff().save(tmp_path)
    with pytest.raises(FileNotFoundError, match=r"missing/model\.sd"):
        SameDiff().save(tmp_path / "missing" / "model.sd")
