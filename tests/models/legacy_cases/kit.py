"""The notation of the cases."""

from typing import NamedTuple

import numpy as np

rng = np.random.default_rng(0)
INT32, INT64 = 2, 3


class Case(NamedTuple):
    kind: str
    inputs: dict
    outputs: dict
    attrs: dict
    gone: bool  # Paddle 3.3.1 cannot run it on a CPU, or not in this spelling


CASES = []


def case(kind, inputs, outputs, gone=False, **attrs):
    """An array alone stands for the slot `X`, or for `Out`. `(rows, [lengths])` is ragged."""
    inputs = inputs if isinstance(inputs, dict) else {"X": inputs}
    outputs = outputs if isinstance(outputs, dict) else {"Out": outputs}
    CASES.append(Case(kind, inputs, outputs, attrs, gone))


def normal(*shape):
    return rng.standard_normal(shape, "float32")


def positive(*shape):
    return rng.uniform(0.1, 0.9, shape).astype("float32")


def one(number, dtype="float32"):
    return np.array([number], dtype)
