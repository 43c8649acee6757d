"""What all reports share: they print as text, and show as HTML in a notebook."""

from collections.abc import Iterator, Sequence
from html import escape

from samediff.graph.function import DifferentialFunction
from samediff.graph.site import Site

# A sentence, and the details under it.
Finding = tuple[str, Sequence[str]]

_MOST_FINDINGS = 12


class Report:
    """A headline and its findings. The subclass's attributes hold the same facts as data."""

    def headline(self) -> str:
        raise NotImplementedError

    def findings(self) -> Sequence[Finding]:
        raise NotImplementedError

    def _shown(self) -> Iterator[Finding]:
        findings = self.findings()
        yield from findings[:_MOST_FINDINGS]
        if len(findings) > _MOST_FINDINGS:
            yield f"and {len(findings) - _MOST_FINDINGS:,} more", ()

    def __repr__(self) -> str:
        lines = [self.headline()]
        for sentence, details in self._shown():
            lines += [f"- {sentence}", *(f"    {detail}" for detail in details)]
        return "\n".join(map(printable, lines))

    def _repr_html_(self) -> str:
        items = "".join(
            f"<li>{as_html(sentence)}"
            + "".join(f"<br><code>{as_html(detail)}</code>" for detail in details)
            + "</li>"
            for sentence, details in self._shown()
        )
        return f"<div><b>{as_html(self.headline())}</b><ul>{items}</ul></div>"


def printable(text: str) -> str:
    r"""`text` on one line, without characters that would steer a terminal or break XML.

    >>> print(printable("größe\n\x1b"))
    größe\n\x1b
    """
    return text if text.isprintable() else "".join(map(_visible, text))


def _visible(character: str) -> str:
    return character if character.isprintable() else repr(character)[1:-1]


def as_html(text: str) -> str:
    return escape(printable(text))


def describe_op(op: DifferentialFunction) -> str:
    return op.op_name if op.own_name in ("", op.op_name) else f"{op.op_name} {op.own_name!r}"


def describe_site(site: Site | None) -> list[str]:
    """The user's line as a detail, if it is known."""
    return [site.with_code] if site else []


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def aligned(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> list[str]:
    """The rows of a table as lines. The columns in `right` are flush right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    pads = [str.rjust if i in right else str.ljust for i in range(len(widths))]
    return [
        "  ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths)).rstrip()
        for row in cells
    ]
