from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from samediff import SameDiff, SameDiffError
from samediff.errors import ArgumentError, DTypeError, GradientError, MessageError
from tests.ops import codec_reference as reference

FORMATS = ["bitmap", "threshold"]
ONE = 1065353216


def sparse(size, values):
    x = np.zeros(size, "float32")
    x[list(values)] = list(values.values())
    return x


@pytest.mark.parametrize(
    ("format", "t", "x", "words", "decoded"),
    [
        (
            "bitmap",
            1e-3,
            [0, -6e-4, 1e-3, -1e-3, 0, 0],
            [6, 6, 981668463, 1, 655372],
            [0, -5e-4, 1e-3, -1e-3, 0, 0],
        ),
        (
            "bitmap",
            1,
            sparse(18, {0: 2.5, 1: 0.75, 2: -0.5, 3: -0.25, 15: -1, 16: 1, 17: -0.75}),
            [18, 18, ONE, 1, -2147188735, 131073],
            sparse(18, {0: 1, 2: -0.5, 15: -1, 16: 1, 17: -0.5}),
        ),
        ("bitmap", 1, np.ones(16), [16, 16, ONE, 1, 65535, 0], np.ones(16)),
        ("bitmap", 1, [], [0, 0, ONE, 1, 0], []),
        (
            "threshold",
            1e-3,
            [1, 2, 0, 0, -1, -1],
            [4, 6, 981668463, 0, 1, 2, -5, -6],
            [1e-3, 1e-3, 0, 0, -1e-3, -1e-3],
        ),
        ("threshold", 1, [0, -2, 0.5], [1, 3, ONE, 0, -2], [0, -1, 0]),
        ("threshold", 1, [0.5, np.nan], [0, 2, ONE, 0], [0, 0]),
        ("threshold", 1, [], [0, 0, ONE, 0], []),
    ],
)
def test_worked_examples(sd, format, t, x, words, decoded):
    x, decoded = np.float32(x), np.float32(decoded)
    message, residual = getattr(sd.compression, f"encode_{format}")(x, t)
    total = getattr(sd.compression, f"decode_{format}")(message, np.zeros_like(x))
    found = sd.function([], [message, residual, total])()
    for value, expected in zip(found, [np.int32(words), x - decoded, decoded]):
        np.testing.assert_array_equal(value, expected, strict=True)
    names = [type(op).__name__ for op in sd.ops()]
    assert names == [f"Encode{format.title()}", f"Decode{format.title()}"]


@cache
def codec(backend, format):
    """The encoder and the decoder for float32 vectors of any length."""
    sd = SameDiff(backend)
    x, t = sd.placeholder("x", "float32", (None,)), sd.placeholder("t", "float32", ())
    message = sd.placeholder("message", "int32", (None,))
    encode, decode = (getattr(sd.compression, f"{way}code_{format}") for way in ("en", "de"))
    return sd.function([x, t], list(encode(x, t))), sd.function([message, x], decode(message, x))


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize("format", FORMATS)
@settings(deadline=None, max_examples=60, database=None)
@given(
    multiples=arrays(
        "float32", st.integers(0, 70), elements=st.floats(width=32) | st.sampled_from([1, -1, -0.5])
    ),
    t=st.floats(2.0**-148, allow_infinity=False, width=32),
)
def test_any_vector_and_threshold(backend, format, multiples, t):
    encode, decode = codec(backend, format)
    with np.errstate(all="ignore"):
        x = multiples * np.float32(t)
        expected = getattr(reference, f"encode_{format}")(x, t)
        total = getattr(reference, f"decode_{format}")(expected[0], multiples)
    for found, want in zip([*encode(x, t), decode(expected[0], multiples)], [*expected, total]):
        np.testing.assert_array_equal(found, want, strict=True)


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize("format", FORMATS)
@settings(deadline=None, max_examples=60, database=None)
@given(place=st.integers(0, 5), word=st.integers(-(2**31), 2**31 - 1) | st.integers(-21, 21))
def test_a_changed_word_decodes_or_is_refused(backend, format, place, word):
    x = np.linspace(-2, 2, 19, dtype="float32")
    message = getattr(reference, f"encode_{format}")(x, 1)[0]
    message[place] = word
    try:
        found = codec(backend, format)[1](message, x)
    except MessageError:
        return
    np.testing.assert_array_equal(found, getattr(reference, f"decode_{format}")(message, x))


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize(
    ("format", "words", "reason"),
    [
        ("bitmap", [3, 3], "too short for the header"),
        ("bitmap", [3, 3, ONE, 1, 0, 0], "length is 6, but 3 elements take 5 words"),
        ("bitmap", [1, 3, ONE, 0, 2], "word 3 is 0, but a bitmap message has 1"),
        ("bitmap", [4, 4, ONE, 1, 0], "for 4 elements, but there are 3"),
        ("bitmap", [2, 3, ONE, 1, 0], "word 0 of its header is 2, not 3"),
        ("bitmap", [3, 3, -ONE, 1, 0], "not positive and finite"),
        ("bitmap", [3, 3, ONE, 1, 1 << 3], "spare bits"),
        ("bitmap", [3, 3, ONE, 1, 1 << 19], "spare bits"),
        ("threshold", [], "too short for the header"),
        ("threshold", [3, 3, ONE, 1, 1], "word 3 is 1, but a threshold message has 0"),
        ("threshold", [2, 3, ONE, 0, 1], "word 0 of its header is 2, not 1"),
        ("threshold", [0, 4, ONE, 0], "for 4 elements, but there are 3"),
        ("threshold", [1, 3, 0x7FC00000, 0, 1], "not positive and finite"),
        ("threshold", [1, 3, ONE, 0, 0], "element 0, which is out of range"),
        ("threshold", [2, 3, ONE, 0, 1, -4], "element 4, which is out of range"),
        ("threshold", [1, 3, ONE, 0, -(2**31)], "element 2147483648, which is out of range"),
    ],
)
def test_a_malformed_message_is_refused(sd, format, words, reason, declared):
    message = sd.placeholder("message", "int32", (len(words) if declared else None,))
    decode = getattr(sd.compression, f"decode_{format}")
    with pytest.raises(MessageError, match=f"decode_{format}: .*{reason}"):
        decode(message, np.zeros(3)).eval({message: np.int32(words)})


def test_a_message_whose_length_depends_on_data_is_checked(sd):
    x = sd.constant(np.float32([1, 1, 1]))
    with pytest.raises(MessageError, match="malformed"):
        sd.compression.decode_bitmap(sd.compression.encode_threshold(x, 1).message, x).eval()


def test_wider_words_must_fit_in_int32(sd):
    assert sd.compression.decode_threshold([1, 2, ONE, 0, -2], np.zeros(2)).eval()[1] == -1
    with pytest.raises(MessageError, match="do not fit in int32"):
        sd.compression.decode_threshold([1, 2, ONE, 0, 2**32 + 1], np.zeros(2)).eval()
    with pytest.raises(DTypeError, match="int32 words"):
        sd.compression.decode_threshold(np.zeros(4), np.zeros(2))


def test_a_fed_boundary_leaves_the_rest_in_the_residual(sd):
    boundary = sd.placeholder("boundary", "int64", ())
    x = np.float32([2, 0, -2, 2])
    encode = sd.function([boundary], list(sd.compression.encode_threshold(x, 1, boundary)))
    for most in (0, 2, 9):
        for found, expected in zip(encode(most), reference.encode_threshold(x, 1, most)):
            np.testing.assert_array_equal(found, expected)
    with pytest.raises(SameDiffError, match="negative"):
        encode(-1)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("t", [0.0, -1.0, np.nan, np.inf, 1e-60])
def test_the_threshold_must_be_a_positive_float32(sd, format, t):
    with pytest.raises(ArgumentError, match="positive, finite float32"):
        getattr(sd.compression, f"encode_{format}")(np.ones(3), t).message.eval()


@pytest.mark.parametrize("format", FORMATS)
def test_the_residual_keeps_dtype_and_shape(sd, format):
    x = sd.placeholder("x", "float16", ("rows", 3))
    message, residual = getattr(sd.compression, f"encode_{format}")(x, 0.5)
    assert (message.dtype, residual.dtype, residual.shape) == ("int32", "float16", ("rows", 3))
    assert residual.eval({x: [[2, 0, -1]]}).tolist() == [[1.5, 0, -0.5]]


@pytest.mark.parametrize("format", FORMATS)
def test_a_gradient_is_refused_by_name(sd, format):
    x = sd.var("x", np.float32([2, 0]))
    encode, decode = (getattr(sd.compression, f"{way}code_{format}") for way in ("en", "de"))
    message, residual = encode(x, 1)
    with pytest.raises(GradientError, match=f"encode_{format}: it has no derivative"):
        sd.gradients(residual, x)
    with pytest.raises(GradientError, match=f"decode_{format}: it has no derivative"):
        sd.gradients(decode(message, x), x)
    looped, _ = sd.scan(lambda r, _: (encode(r, 1).residual, None), x, length=2)
    with pytest.raises(GradientError, match=f"encode_{format} has no derivative"):
        sd.gradients(looped, x)[0].eval()
