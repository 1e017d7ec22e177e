"""What both decoders are given: SmolLM2-135M's shapes, random weights, and the requests."""

import zlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

LAYERS, WIDTH, HIDDEN, VOCABULARY = 30, 576, 1536, 49152
HEADS, KEY_HEADS, HEAD_SIZE = 9, 3, 64
EPSILON = 1e-5

# By the weights' dtype: their bits, and how many rows share a scale. All else is then float32.
NARROW = {"int8": (8, -1), "int4": (4, 64)}
DTYPES = ("float32", "bfloat16", *NARROW)

# Takes the new tokens of a request and its cache, which starts empty. Gives the next token's logits.
Decode = Callable[[NDArray[np.int64], dict], NDArray[np.float32]]


def weight(name: str, shape: Sequence[int]) -> NDArray[np.float32]:
    """A parameter in Paddle's layout. It is made in place, so that it adds little to the peak memory."""
    values = np.random.default_rng(zlib.crc32(name.encode())).random(tuple(shape), np.float32)
    if len(shape) == 1:
        return values + 0.5
    values -= 0.5
    values *= 2 if name.startswith("embedding") else shape[0] ** -0.5
    return values


def rounded(matrix: NDArray[np.float32], dtype: str) -> NDArray[np.float32]:
    """What narrow weights stand for, worked out apart from Oarlock."""
    bits, group = NARROW[dtype]
    groups = matrix.reshape(-1, len(matrix) if group < 0 else group, matrix.shape[1])
    scales = abs(groups).max(1, keepdims=True) / np.float32(2 ** (bits - 1) - 1)
    return (np.copysign(np.floor(abs(groups / scales).astype(float) + 0.5), groups) * scales).reshape(
        matrix.shape
    )


def token_bytes(dtype: str, layers: int) -> float:
    """The matrices that each token must read, with their scales in groups."""
    block = WIDTH * (2 * WIDTH + 2 * KEY_HEADS * HEAD_SIZE + 3 * HIDDEN)
    bits, group = NARROW.get(dtype) or ({"float32": 32, "bfloat16": 16}[dtype], -1)
    return (layers * block + VOCABULARY * WIDTH) * (bits / 8 + (group > 0) * 4 / group)


def angles(positions: int) -> NDArray[np.float32]:
    """By how much each pair of a head's channels turns at each position."""
    speeds = 1e5 ** np.linspace(0, -1, HEAD_SIZE // 2, endpoint=False)
    return (np.arange(positions)[:, None] * speeds).astype(np.float32)


def requests(count: int, tokens: int) -> Iterator[list[NDArray[np.int64]]]:
    """The inputs of each request's steps: a prompt, and then single tokens. No cache's length comes twice.

    The tokens are fixed, since one near tie would send two engines down different paths.
    """
    rng = np.random.default_rng(0)
    for number in range(count):
        prompt = rng.integers(VOCABULARY, size=(1, 11 + number * (tokens + 3)))
        yield [prompt, *rng.integers(VOCABULARY, size=(tokens - 1, 1, 1))]
