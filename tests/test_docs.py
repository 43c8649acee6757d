"""The `python` blocks of the manual run, in order, with one namespace for each page.

Its `py` blocks are quotations of the source, and its links lead somewhere.
"""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
QUOTATION = re.compile(r"^```py\n(.*?)^```", re.MULTILINE | re.DOTALL)
MANUAL = {
    page: page.read_text("utf-8") for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
}
PAGES = [page for page, text in MANUAL.items() if BLOCK.search(text)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = MANUAL[page], {"__name__": "__docs__"}
    for block in BLOCK.finditer(text):
        # Blank lines in front make a traceback point at the right line of the page.
        code = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(code, str(page), "exec"), namespace)


def test_quotations_stand_in_the_source():
    source = "".join(path.read_text("utf-8") for path in ROOT.glob("samediff/**/*.py"))
    quotations = [code for text in MANUAL.values() for code in QUOTATION.findall(text)]
    assert quotations and [code for code in quotations if code not in source] == []


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", MANUAL[page], flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = (page.parent / name).resolve() if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], name
