"""Random streams for compiled code. A stream is four words of SFC64 state."""

import math

import numpy as np

from biconjugate.foundation.compilation import inline

STREAM_WORDS = 4

# A run keeps these apart, so that changing one part of it leaves the others' draws alone.
ENVIRONMENT, INITIALISATION, EXPLORATION, REPLAY, EVALUATION = range(5)


def new_stream() -> np.ndarray:
    return np.zeros(STREAM_WORDS, dtype=np.uint64)


@inline
def next_bits(stream: np.ndarray) -> np.uint64:
    a, b, c, counter = stream[0], stream[1], stream[2], stream[3]
    bits = a + b + counter
    stream[0] = b ^ (b >> np.uint64(11))
    stream[1] = c + (c << np.uint64(3))
    stream[2] = ((c << np.uint64(24)) | (c >> np.uint64(40))) + bits
    stream[3] = counter + np.uint64(1)
    return bits


@inline
def seed_stream(stream: np.ndarray, seed: int, purpose: int) -> None:
    """Start `stream` from a run's seed and one of the purposes above."""
    stream[0] = np.uint64(seed)
    stream[1] = np.uint64(purpose)
    stream[2] = np.uint64(0x9E3779B97F4A7C15)
    stream[3] = np.uint64(1)
    for _ in range(24):  # Enough for neighbouring seeds to have nothing in common.
        next_bits(stream)


@inline
def uniform(stream: np.ndarray) -> float:
    """Draw from [0, 1)."""
    return float(np.int64(next_bits(stream) >> np.uint64(11))) * 2.0**-53


@inline
def below(stream: np.ndarray, bound: int) -> int:
    """Draw a whole number from [0, bound)."""
    return int(uniform(stream) * bound)


@inline
def normal(stream: np.ndarray) -> float:
    """Draw from the standard normal distribution (Box–Muller)."""
    radius = math.sqrt(-2.0 * math.log(1.0 - uniform(stream)))
    return radius * math.cos(2.0 * math.pi * uniform(stream))
