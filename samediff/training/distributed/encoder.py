"""Turning a residual into messages, with a threshold and a format that adapt."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from samediff.graph.dtypes import INT32, Array
from samediff.graph.sizes import Symbol
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable, VariableType
from samediff.ops import compression
from samediff.ops.compression.messages import HEADER_WORDS, Format
from samediff.passes.plan import Request
from samediff.runtime.backends import BACKENDS
from samediff.runtime.function import Function
from samediff.training.distributed.packing import Packed
from samediff.training.state import TrainingState, unlisted_variable
from samediff.training.strategies import GradientSharing

_FORMAT_WORD = 3
_CLIPPING_PERIOD = 5
_LOWEST_THRESHOLD = 1e-30


class Encoder:
    """Messages take from `residual`, and add to `received`. Nothing encoded is ever discarded.

    `state.encoder` holds the threshold (0 until it is chosen) and the format of the next message.
    """

    def __init__(
        self,
        state: TrainingState,
        strategy: GradientSharing,
        backend: str,
        residual: Packed,
        received: Packed,
    ) -> None:
        if state.encoder is None:
            state.encoder = np.array([strategy.threshold or 0, Format.BITMAP], np.float64)
        self._state, self._strategy, self._settings = state, strategy, state.encoder
        self._residual, self._received = residual.vector, received.vector
        # With this many entries, a threshold message is as long as a bitmap.
        self._most_entries = len(residual.vector) // 16 + 1
        graph = state.graph

        def function(*request: Any) -> Function:
            return Function(graph, Request(*request), BACKENDS[backend], single=False)

        with graph.aside():
            threshold = unlisted_variable(graph, self._settings)[0]
            encoded = {
                Format.BITMAP: compression.encode_bitmap(residual.whole, threshold),
                Format.THRESHOLD: compression.encode_threshold(
                    residual.whole, threshold, self._most_entries
                ),
            }
            words = SDVariable(graph, TensorType(INT32, (Symbol().size,)), VariableType.PLACEHOLDER)
            decoded = {
                Format.BITMAP: compression.decode_bitmap(words, received.whole),
                Format.THRESHOLD: compression.decode_threshold(words, received.whole),
            }
        self._encode = {
            form: function([], [message], {residual.whole: rest})
            for form, (message, rest) in encoded.items()
        }
        self._decode = {
            form: function([words], [], {received.whole: added}) for form, added in decoded.items()
        }

    def encode(self) -> Array:
        if not self._settings[0]:
            self._settings[0] = self._first_threshold()
        threshold, form = self._settings[0], Format(int(self._settings[1]))
        message: Array = self._encode[form]()[0]
        limit = self._strategy.residual_limit
        if limit and self._state.iteration % _CLIPPING_PERIOD == 0:
            self._residual.clip(-limit * threshold, limit * threshold, out=self._residual)
        sent = _elements_sent(message)
        self._settings[:] = self._next_threshold(threshold, sent), self._next_format(form, sent)
        return message

    def _first_threshold(self) -> float:
        """One that is too low would let a backlog of stale updates build up while it adapts."""
        sizes = abs(self._residual[self._residual != 0])
        fitting = np.quantile(sizes, 1 - self._strategy.sparsity[1]) if sizes.size else 1e-4
        return max(float(fitting), _LOWEST_THRESHOLD)

    def _next_threshold(self, threshold: float, sent: int) -> float:
        low, high = (share * len(self._residual) for share in self._strategy.sparsity)
        if sent > high:
            return threshold * self._strategy.adaptation
        if sent < low and (sent or self._residual.any()):
            return max(threshold / self._strategy.adaptation, _LOWEST_THRESHOLD)
        return threshold

    def _next_format(self, form: Format, sent: int) -> Format:
        if sent >= self._most_entries:
            return Format.BITMAP
        return Format.THRESHOLD if 2 * sent < self._most_entries else form

    def decode(self, messages: Sequence[Array]) -> None:
        """Make `received` the sum of `messages`."""
        self._received.fill(0)
        for message in messages:
            self._decode[Format(message[_FORMAT_WORD])](message)


def _elements_sent(message: Array) -> int:
    body = message[HEADER_WORDS:]
    if message[_FORMAT_WORD] == Format.THRESHOLD:
        return len(body)
    return int(np.bitwise_count((body | body >> 16) & 0xFFFF).sum())
