"""Evaluates expressions on whichever `paddle` is importable, and prints a digest of each as a line of JSON.

A file of `cases/` calls `compare` with one expression to a line; a deeper-indented line continues the one
before. Expressions see that file's globals and the public names here. A digest holds the results' nesting,
dtypes, shapes and values, and the gradients of all that came from `x`, `given` or `fixed`.
"""

import contextlib
import json
import math
import os
import re
import sys
import textwrap
import traceback
import warnings
import zlib

import numpy as np
import paddle
from paddle import nn
from paddle.nn import functional as F

__all__ = ["F", "array", "compare", "fixed", "given", "ints", "mask", "nn", "np", "paddle", "raises", "x"]

warnings.simplefilter("ignore")

_rng = np.random.default_rng(0)
_leaves = []
_layers = []


def array(*shape, low=-2.0, high=2.0, dtype="float32"):
    """Uniform numbers, seeded by the expression's text."""
    real = _rng.uniform(low, high, shape)
    return np.asarray(real + 1j * _rng.uniform(low, high, shape) if "complex" in dtype else real).astype(
        dtype
    )


def given(elements, dtype="float32", grad=True):
    """A tensor of these elements. Without `grad`, its gradient is not compared."""
    tensor = paddle.to_tensor(np.asarray(elements).astype(dtype), stop_gradient=not grad)
    if grad:
        _leaves.append(tensor)
    return tensor


def x(*shape, low=-2.0, high=2.0, dtype="float32", grad=True):
    return given(array(*shape, low=low, high=high, dtype=dtype), dtype, grad)


def ints(*shape, low=0, high=5, dtype="int64"):
    return given(_rng.integers(low, high, shape), dtype, grad=False)


def mask(*shape):
    return given(_rng.random(shape) < 0.5, "bool", grad=False)


def fixed(layer, scale=0.5):
    """The layer, with seeded weights. Its state's keys and last values join the digest."""
    for key, weight in sorted(layer.state_dict().items()):
        if weight.is_floating_point():
            low, high = (0.5, 1.5) if "variance" in key else (-scale, scale)
            weight.set_value(paddle.to_tensor(array(*weight.shape, low=low, high=high)).astype(weight.dtype))
    _leaves.extend(weight for weight in layer.parameters() if not weight.stop_gradient)
    _layers.append(layer)
    return layer


def raises(function):
    """Whether the call is refused."""
    try:
        _digest(function(), [])
    except (AttributeError, NameError):
        raise  # a name that is missing is no refusal
    except Exception:
        return True
    return False


def _weights(count, seed):
    return np.random.default_rng(seed).uniform(-1, 1, count)


def _numbers(elements):
    """Few elements in full. Of many, the norm and some projections, which any wrong element moves."""
    flat = elements.astype(complex).ravel().view(float) if elements.dtype.kind == "c" else elements.ravel()
    flat = np.nan_to_num(flat.astype(float), nan=-1234, posinf=4321, neginf=-4321)
    if flat.size > 5:
        flat = [np.linalg.norm(flat), *(flat @ _weights(flat.size, seed) for seed in range(3))]
    return [float(f"{number:.7g}") for number in flat]


def _digest(value, tensors):
    if isinstance(value, paddle.Tensor):
        tensors.append(value)
        elements = (value.astype("float32") if value.dtype == paddle.bfloat16 else value).numpy()
        return {"type": f"{value.dtype}{list(value.shape)}", "numbers": _numbers(elements)}
    if isinstance(value, dict):
        return {str(key): _digest(item, tensors) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_digest(item, tensors) for item in value]
    if isinstance(value, float | np.number) or hasattr(value, "__array_interface__"):
        elements = np.asarray(value)
        return {"type": f"{elements.dtype}{list(elements.shape)}", "numbers": _numbers(elements)}
    return value if isinstance(value, int | str | None) else str(value)


def _gradients(results):
    losses = []
    for seed, result in enumerate(results, 10):
        if not result.stop_gradient and (result.is_floating_point() or result.is_complex()):
            parts = paddle.as_real(result) if result.is_complex() else result.astype("float64")
            weights = _weights(math.prod(parts.shape), seed).reshape(parts.shape)
            losses.append((parts.astype("float64") * paddle.to_tensor(weights)).sum())
    if not losses:
        return []
    sum(losses[1:], losses[0]).backward()
    return [paddle.zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in _leaves]


def _evaluate(text, names):
    global _rng
    _rng = np.random.default_rng(zlib.crc32(text.encode()))
    _leaves.clear()
    _layers.clear()
    tensors = []
    result = eval(text, names)
    digest = {"result": _digest(result, tensors)}
    if _layers:
        digest["state"] = _digest([dict(sorted(layer.state_dict().items())) for layer in _layers], [])
    gradients = _gradients(tensors) if _leaves else []
    if gradients:
        digest["gradients"] = _digest(gradients, [])
    if "PARITY_SHOW" in os.environ:
        print(text, result, *gradients, sep="\n")
    return digest


def compare(expressions, tolerance=1e-4):
    """`tolerance` is relative to the greatest number in each tensor's digest."""
    names = {name: globals()[name] for name in __all__} | sys._getframe(1).f_globals
    for text in re.sub(r"\n +", " ", textwrap.dedent(expressions).strip()).splitlines():
        if text and not text.startswith("#") and os.environ.get("PARITY_SHOW", "") in text:
            try:
                with contextlib.redirect_stdout(sys.stderr):
                    digest = _evaluate(text, names)
            except Exception:
                digest = {"error": traceback.format_exc(-3)}
            print(json.dumps([text, tolerance, digest], separators=(",", ":")), flush=True)
