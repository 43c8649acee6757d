"""Every row of the op table survives a file."""

import numpy as np

from samediff import SameDiff
from samediff.errors import UnsupportedError
from samediff.graph.trees import leaves
from tests.formats.support import reloaded
from tests.ops.table import all_cases


def recorded(case):
    sd, arrays = SameDiff("numpy"), [np.asarray(x) for x in case.inputs]
    shapes = [[None if case.open_sizes and n > 1 else n for n in a.shape] for a in arrays]
    inputs = [sd.placeholder(f"x{i}", a.dtype, shapes[i]) for i, a in enumerate(arrays)]
    with sd.graph.reentered():
        results = leaves(case.op(*inputs, **case.keywords))
    return sd, {x.name: a for x, a in zip(inputs, arrays)}, [y.name for y in results if y.name]


def contents(sd):
    """All that a graph's results depend on. Bodies and open sizes show as their addresses."""
    stored = [x.value for op in sd.ops() for x in op.args if x.value is not None]
    calls = [(type(op), op.properties, [x.name for x in op.args]) for op in sd.ops()]
    return repr(calls), [(a.dtype, a.shape, a.tobytes()) for a in stored]


def test_every_row_keeps_its_names_types_and_bits(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    refused = set()
    for case in all_cases():
        sd, feeds, names = recorded(case)
        try:
            loaded = reloaded(sd, tmp_path)
        except UnsupportedError as error:
            refused.add(error.op_name)
            loaded = sd.dup()
        assert loaded.summary() == sd.summary(), case
        if contents(loaded) == contents(sd):
            continue  # Running both would take four times as long, and show nothing more.
        for got, want in zip(*(graph.output(feeds, *names).values() for graph in (loaded, sd))):
            assert got.shape == want.shape and got.tobytes() == want.tobytes(), case
    # Only a row can call this primitive; no public function records it in a user's graph.
    assert refused == {"_windows"}
