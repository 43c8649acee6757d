"""Every op of Deeplearning4j's SameDiff is here, under its name and in its namespace."""

import inspect
import re
from collections import Counter
from operator import attrgetter
from pathlib import Path

import pytest

from samediff import DifferentialFunction, SameDiff

LISTING = (Path(__file__).parent / "samediff_ops.txt").read_text()
NAMES = [
    name if namespace == "sd" else f"{namespace}.{name}"
    for namespace, names in re.findall(r"\[(\w+)\]([^[]*)", LISTING)
    for name in names.split()
]


def test_the_listing_is_whole():
    assert len(set(NAMES)) == 348


@pytest.mark.parametrize("name", NAMES)
def test_op_is_documented_and_can_name_its_result(name):
    op = attrgetter(name)(SameDiff("numpy"))
    assert callable(op)
    assert op.__doc__
    assert "name" in inspect.signature(op).parameters


def descendants(op_class):
    return {op_class}.union(*map(descendants, op_class.__subclasses__()))


def test_no_two_ops_share_a_name():
    """The registry keeps one class for each name, so a second would silently hide the first."""
    ours = [
        op for op in descendants(DifferentialFunction) if op.__module__.startswith("samediff.ops")
    ]
    counts = Counter(op.op_name for op in ours if "op_name" in vars(op))
    assert [name for name, count in counts.items() if count > 1] == []
