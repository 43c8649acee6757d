"""The bitmap format: two bits for each element, sixteen elements to a word.

Element e has bit e % 16 of word e // 16, which sends a whole threshold, and the bit 16 above it,
which makes that negative or, on its own, sends minus a half. One last word holds the remainder.
"""

from samediff.graph.composite import Floating, composite
from samediff.graph.dtypes import as_dtype
from samediff.graph.scope import require_zero
from samediff.graph.variable import SDVariable
from samediff.ops.base.shaping import concat, ravel
from samediff.ops.compression.messages import (
    HEADER_WORDS,
    Encoded,
    Format,
    body_length,
    demand,
    malformed,
    message_of,
    opened,
    sendable_threshold,
    without_gradient,
)
from samediff.ops.primitives.arithmetic import where
from samediff.ops.primitives.elementwise import require_real
from samediff.ops.primitives.indexing import iota
from samediff.ops.primitives.movement import narrowed, reshaped
from samediff.ops.sizes import size_value

__all__ = ["decode_bitmap", "encode_bitmap"]

_PER_WORD = 16
_WORD = as_dtype("uint32")
_WHOLE, _NEGATIVE = 1, 1 << _PER_WORD


@without_gradient
@composite
def encode_bitmap(x: Floating, threshold: SDVariable) -> Encoded:
    """An int32 message of x.size // 16 + 5 words, and the residual, which is shaped like `x`.

    With t the threshold, x >= t sends t, x <= -t sends -t, and other x <= -t/2 send -t/2.

    >>> sd = SameDiff()
    >>> message, residual = encode_bitmap(sd.constant([2.5, 0.75, -0.5]), 1.0)
    >>> hex(message.eval()[4]), residual.eval().tolist()
    ('0x40001', [1.5, 0.75, 0.0])
    """
    require_real(x.dtype)
    t = sendable_threshold(threshold)
    words = []
    for rows in _by_word(x):
        whole, negative = (bit.astype(_WORD) for bit in _bits(rows, t))
        codes = whole * _WHOLE | negative * _NEGATIVE
        words.append((codes << iota(rows.sizes[1], _WORD)).sum(1, _WORD))
    return Encoded(message_of(Format.BITMAP, x.size, x.size, t, words), x - _sent(*_bits(x, t), t))


@without_gradient
@composite
def decode_bitmap(message: SDVariable, updates: Floating) -> SDVariable:
    """`updates` plus the values in a message that `encode_bitmap` made from as many elements."""
    require_real(updates.dtype)
    n, full = updates.size, updates.size // _PER_WORD
    reason = f"its length is {message.size}, but {n} elements take {full + 1 + HEADER_WORDS} words"
    require_zero(body_length(message) - full - 1, malformed(reason))
    t, body = opened(message, Format.BITMAP, n, n)
    words = [narrowed(body, 0, *span).astype(_WORD)[:, None] for span in ((0, full), (full, 1))]
    used = ((1 << size_value(n % _PER_WORD)) - 1).astype(_WORD) * (_WHOLE | _NEGATIVE)
    t = demand(t, (words[1] & ~used == 0).all(), "spare bits are set in its last word")
    totals = []
    for rows, word in zip(_by_word(updates), words):
        codes = word >> iota(rows.sizes[1], _WORD)
        totals.append(rows + _sent(codes & _WHOLE != 0, codes & _NEGATIVE != 0, t))
    return reshaped(concat(totals, None), updates.sizes)


def _bits(x: SDVariable, t: SDVariable) -> tuple[SDVariable, SDVariable]:
    """Whether a whole threshold is sent, and whether something negative is."""
    return abs(x) >= t, x <= -0.5 * t


def _sent(whole: SDVariable, negative: SDVariable, t: SDVariable) -> SDVariable:
    return where(negative, where(whole, -t, -0.5 * t), where(whole, t, 0))


def _by_word(x: SDVariable) -> list[SDVariable]:
    """The elements of the full words as (words, 16), and those of the last as (1, remainder)."""
    flat, full, rest = ravel(x), x.size // _PER_WORD, x.size % _PER_WORD
    return [
        reshaped(narrowed(flat, 0, 0, full * _PER_WORD), (full, _PER_WORD)),
        reshaped(narrowed(flat, 0, full * _PER_WORD, rest), (1, rest)),
    ]
