"""ND4J's two wire formats, one element at a time."""

import numpy as np


def _message(count, size, t, kind, body):
    return np.array([count, size, t.view(np.int32), kind, *body], np.int64).astype(np.int32)


def encode_bitmap(x, threshold):
    t, residual, words = np.float32(threshold), x.flatten(), [0] * (x.size // 16 + 1)
    for e, value in enumerate(x.flat):
        if value >= t:
            low, high, sent = 1, 0, t
        elif value <= -t:
            low, high, sent = 1, 1, -t
        elif value <= -t / 2:
            low, high, sent = 0, 1, -t / 2
        else:
            continue
        words[e // 16] |= low << e % 16 | high << e % 16 + 16
        residual[e] -= sent
    return _message(x.size, x.size, t, 1, words), residual.reshape(x.shape)


def decode_bitmap(message, updates):
    t, total = message[2].view(np.float32), updates.flatten()
    for e in range(total.size):
        word = int(message[4 + e // 16]) >> e % 16
        total[e] += {(0, 0): 0, (1, 0): t, (1, 1): -t, (0, 1): -t / 2}[word & 1, word >> 16 & 1]
    return total.reshape(updates.shape)


def encode_threshold(x, threshold, boundary=None):
    t, residual, entries = np.float32(threshold), x.flatten(), []
    for e, value in enumerate(x.flat):
        if abs(value) >= t and len(entries) != boundary:
            entries.append(e + 1 if value > 0 else -e - 1)
            residual[e] -= t if value > 0 else -t
    return _message(len(entries), x.size, t, 0, entries), residual.reshape(x.shape)


def decode_threshold(message, updates):
    t, total = message[2].view(np.float32), updates.flatten()
    for entry in message[4:]:
        total[abs(entry) - 1] += t if entry > 0 else -t
    return total.reshape(updates.shape)
