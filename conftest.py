"""What the tests and the docstring examples share."""

import os
import tempfile
from typing import Any

import numpy as np
import pytest

from samediff import SameDiff
from samediff.compiler import target
from tests.targets import TARGETS, WIDE

_TARGETS = TARGETS | {"wide": WIDE}


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace: dict[str, Any]) -> None:
    doctest_namespace.update(np=np, SameDiff=SameDiff)


@pytest.fixture(params=["numpy", "native"])
def backend(request: pytest.FixtureRequest) -> str:
    return request.param


@pytest.fixture
def sd(backend: str) -> SameDiff:
    """An empty graph on each executor."""
    return SameDiff(backend)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--target", choices=list(_TARGETS), help="generate code for this processor")


def pytest_configure(config: pytest.Config) -> None:
    if name := config.getoption("target"):
        target.host = lambda: _TARGETS[name]  # Before the native executor is imported.
    # Keep compiled code out of the user's cache.
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory(prefix="samediff-tests-")
        os.environ["SAMEDIFF_CACHE_DIR"] = folder.name
        config.add_cleanup(folder.cleanup)
