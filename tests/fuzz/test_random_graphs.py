"""A short, repeatable run of the fuzzer. `make fuzz` is the long one."""

import random
from dataclasses import astuple

import pytest
from hypothesis import HealthCheck, given, settings

from tests.fuzz.checks import check
from tests.fuzz.generator import cases, random_case


@pytest.mark.parametrize("number", range(80))
def test_numbered_graph(number):
    case = random_case(random.Random(number))
    print(case)  # Shown if it fails.
    check(*astuple(case))


@settings(
    max_examples=20,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(cases)
def test_drawn_graph(case):
    check(*astuple(case))
