"""Where the order of samples comes from."""

from __future__ import annotations

from typing import Any

import numpy as np

from oarlock.runtime.tensor import generator


def paddle_random() -> np.random.RandomState:
    """A generator that follows `paddle.seed`."""
    return np.random.RandomState([half.number % 2**32 for half in generator.default.next_key()])


def shuffling_random() -> Any:
    """As in Paddle, NumPy's global generator if the program has seeded it. Or else `paddle_random`."""
    # `np.random.seed` discards the seed sequence.
    seeded = np.random.get_bit_generator().seed_seq is None  # type: ignore[attr-defined]
    return np.random if seeded else paddle_random()
