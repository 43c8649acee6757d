"""Whatever happens to a file, loading gives a graph or a FileFormatError.

Set SAMEDIFF_MUTATIONS for a longer run.
"""

import copy
import os
import random
from contextlib import suppress

import pytest

from samediff import SameDiff
from samediff.errors import FileFormatError
from tests.formats import version_1
from tests.formats.support import document_of, rewritten

ROUNDS = int(os.environ.get("SAMEDIFF_MUTATIONS", "150"))
ODD_VALUES = [None, True, -1, 0, 1, 2**64, 0.5, "", "add", "_loop", [], {}, {"object": 0}]


@pytest.fixture
def path(tmp_path):
    version_1.build().save(tmp_path / "model.sd")
    return tmp_path / "model.sd"


def test_changed_bytes_are_noticed_unless_they_mean_nothing(path):
    rng, original = random.Random(0), path.read_bytes()
    for _ in range(ROUNDS):
        content = bytearray(original)
        # The headers lie toward the end.
        at = len(content) - 1 - int(len(content) * rng.random() ** 3)
        content[at : at + rng.choice([0, 1, 1, 1, 8, len(content)])] = rng.randbytes(1)
        path.write_bytes(content)
        with suppress(FileFormatError):
            SameDiff.load(path).save(path)
            assert path.read_bytes() == original


def places_in(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list) and key != "site":
            yield from places_in(value)


def test_a_changed_document_is_refused_or_gives_a_sound_graph(path):
    rng, original, outcomes = random.Random(0), document_of(path), set()
    for _ in range(ROUNDS):
        document = copy.deepcopy(original)
        (owner, key), (donor, donor_key) = rng.sample(list(places_in(document)), 2)
        owner[key] = copy.deepcopy(rng.choice([donor[donor_key], rng.choice(ODD_VALUES)]))
        if rng.random() < 0.2:
            del owner[key]
        try:
            loaded = SameDiff.load(rewritten(path, document), "numpy")
        except FileFormatError:
            outcomes.add("refused")
        else:
            assert loaded.dup().summary() == loaded.summary()
            outcomes.add("loaded")
    assert outcomes == {"refused", "loaded"}
