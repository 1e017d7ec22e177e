"""Runs a network once, to watch its layers."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from oarlock.paddle.hapi._stepping import eagerly
from oarlock.paddle.jit._saving import _evaluating
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.runtime.tensor.state import grad_mode

Hook = Callable[[Any, Any, Any], None]


@contextlib.contextmanager
def watched(network: Layer, hooks: Iterable[tuple[Layer, Hook]]) -> Iterator[None]:
    """Puts the network in evaluation mode, with these hooks after its layers' calls."""
    with eagerly(), _evaluating(network), grad_mode(False), contextlib.ExitStack() as stack:
        for layer, hook in hooks:
            stack.callback(layer.register_forward_post_hook(hook).remove)
        yield
