"""What the two formats share: int32 words, of which the first four are a header.

The header holds a count, the number of elements, the bits of the float32 threshold, and the format.
"""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple, NoReturn

import numpy as np

from samediff.errors import ArgumentError, DTypeError, GradientError, MessageError
from samediff.graph.composite import Composite
from samediff.graph.dtypes import FLOAT32, INT32, INT64, is_integer
from samediff.graph.function import NO_DERIVATIVE_HINT, DifferentialFunction
from samediff.graph.scope import require_zero
from samediff.graph.shapes import require_at_least, require_rank
from samediff.graph.sizes import Dim, positive
from samediff.graph.variable import Operand, SDVariable, constant
from samediff.ops.base.shaping import as_type, concat, stack
from samediff.ops.primitives.arithmetic import maximum
from samediff.ops.primitives.indexing import Gather, checked
from samediff.ops.primitives.movement import narrowed
from samediff.ops.sizes import size_value

HEADER_WORDS = 4
_FRACTION_BITS = 23
_BITS_OF_INFINITY = 0x7F800000
# The value of a float32's last place in each binade. The first also serves the subnormals.
_LAST_PLACES = 2.0 ** np.arange(-149, 105)


class Format(IntEnum):
    THRESHOLD = 0
    BITMAP = 1


class Encoded(NamedTuple):
    message: SDVariable
    residual: SDVariable


def without_gradient[Codec: Composite[..., Any]](codec: Codec) -> Codec:
    """Refuse a gradient when it is asked for or, inside another op's body, when it is reached."""

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise GradientError(f"{codec.__name__} has no derivative", NO_DERIVATIVE_HINT)

    codec.gradient(refuse)
    codec.op_class.do_diff = DifferentialFunction.do_diff  # type: ignore[method-assign]
    return codec


def sendable_threshold(threshold: SDVariable) -> SDVariable:
    """The threshold as the float32 that the header holds."""
    require_rank(threshold.sizes, 0, "the threshold")
    reason = "the threshold must be a positive, finite float32, not {0}"
    known = threshold.constant_value
    if known is not None and not 0 < known.real < math.inf:
        raise ArgumentError(reason.format(known))
    t = as_type(threshold, FLOAT32)
    return checked(t, (t > 0) & (t < math.inf), ArgumentError, reason, t)


def message_of(
    format: Format, count: Dim, elements: Dim, threshold: SDVariable, body: Sequence[SDVariable]
) -> SDVariable:
    require_at_least(2**31 - 1, elements, "a message holds at most {0} elements, not {1}")
    header = [size_value(count), size_value(elements), _bits_of(threshold), int(format)]
    return concat([stack(header), *body], dtype=INT32)


def opened(
    message: SDVariable, format: Format, count: Dim, elements: Dim
) -> tuple[SDVariable, SDVariable]:
    """The threshold and the words after the header, once that has proved to be as expected."""
    if message.dtype != INT32:
        words = as_type(message, INT32)
        message = demand(words, (words == message).all(), "its words do not fit in int32")
    first, size, bits, kind = (narrowed(message, 0, i, 1).reshape(()) for i in range(HEADER_WORDS))
    for word, expected, reason in [
        (kind, int(format), f"word 3 is {{0}}, but a {format.name.lower()} message has {{1}}"),
        (size, elements, "its header is for {0} elements, but there are {1} to update"),
        (first, count, "word 0 of its header is {0}, not {1}"),
    ]:
        wanted = size_value(expected)
        bits = demand(bits, as_type(word, INT64) == wanted, reason, word, wanted)
    reason = "the threshold in its header, with the bits {0}, is not positive and finite"
    bits = demand(bits, (bits > 0) & (bits < _BITS_OF_INFINITY), reason, bits)
    return _float_of(bits), narrowed(message, 0, HEADER_WORDS, message.size - HEADER_WORDS)


def body_length(message: SDVariable) -> Dim:
    """The number of words after the header, of what must be a vector of integers that has one."""
    if not is_integer(message.dtype):
        raise DTypeError(f"a message is made of int32 words, not {message.dtype}")
    require_rank(message.sizes, 1, "the message")
    too_short = malformed(f"its length is {message.size}, too short for the header of 4 words")
    require_zero(positive(HEADER_WORDS - message.size), too_short)
    return message.size - HEADER_WORDS


def malformed(reason: str) -> MessageError:
    return MessageError(f"the message is malformed: {reason}")


def demand(x: SDVariable, holds: SDVariable, reason: str, *details: Operand) -> SDVariable:
    return checked(x, holds, MessageError, malformed(reason).reason, *details)


def _bits_of(t: SDVariable) -> SDVariable:
    """The IEEE bits of a positive, finite float32."""
    binade = (constant(_LAST_PLACES[1:] * 2**_FRACTION_BITS) <= t).sum()
    return (binade << _FRACTION_BITS) + (t / _last_place(binade)).astype(INT64)


def _float_of(bits: SDVariable) -> SDVariable:
    binade = maximum((as_type(bits, INT64) >> _FRACTION_BITS) - 1, 0)
    return ((bits - (binade << _FRACTION_BITS)) * _last_place(binade)).astype(FLOAT32)


def _last_place(binade: SDVariable) -> SDVariable:
    return Gather().apply(_LAST_PLACES, binade)[0]
