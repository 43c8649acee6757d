"""ONNX's own node tests: none may give a wrong result, and few may be refused."""

import re
from collections import Counter

import pytest

pytest.importorskip("onnx", reason="needs the onnx extra")

from samediff import SameDiff, import_onnx
from samediff.errors import UnsupportedError
from tests.formats.onnx.node_cases import (
    assert_close,
    cases,
    has_our_types,
    outcome,
    results_of,
)


def sample(step):
    return cases()[::step]


def outcomes(chosen, backend):
    counts = Counter()
    for case in chosen:
        try:
            counts[outcome(case, backend)] += 1
        except Exception as error:
            error.add_note(case.name)
            raise
    return counts


def test_a_sample():
    counts = outcomes(sample(17), "numpy")
    assert counts["passed"] > 0.8 * counts.total()


def test_the_cases_at_the_edge_of_rounding_or_of_the_standard():
    edge = "small_log_probability.*axis_1_expanded$|4d_causal_fp16$|large.*pad_is_1.*True"
    chosen = [case for case in cases() if re.search(edge, case.name)]
    assert outcomes(chosen, "numpy") == {"passed": 4, "refused": 1}


@pytest.mark.slow
def test_all(backend):
    assert outcomes(sample(1), backend)["passed"] > 0.95 * sum(map(has_our_types, cases()))


@pytest.mark.slow
def test_imports_survive_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    for case in sample(3):
        try:
            import_onnx(case.model).save(tmp_path / "model.sd")
        except UnsupportedError:
            assert outcome(case) == "refused", case.name
            continue
        (inputs, expected), *_ = case.data_sets
        loaded = SameDiff.load(tmp_path / "model.sd", "numpy")
        if outcome(case) == "passed":
            assert_close(case, results_of(loaded, case, inputs), expected)
