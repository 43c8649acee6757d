"""The files that `make docs` writes are up to date."""

import runpy
from pathlib import Path

import pytest

GENERATED = runpy.run_path(str(Path(__file__).parents[1] / "docs/generate.py"))["generated"]()


@pytest.mark.parametrize("path", GENERATED, ids=lambda path: path.name)
def test_it_matches_the_code(path):
    is_current = path.read_text(encoding="utf-8") == GENERATED[path]
    assert is_current, f"{path.name} is out of date: run `make docs`"
