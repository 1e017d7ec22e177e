"""JAX's cards and their memory, and what surrounds every call into JAX."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator
from typing import cast

import jax
import numpy as np

from oarlock.devices.protocol import UnsupportedError
from oarlock.graph import Array

_PROCESS = os.getpid()  # the one in which JAX's back ends start
_GROWTH = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "XLA_CLIENT_MEM_FRACTION": "1.0"}


@contextlib.contextmanager
def in_jax() -> Iterator[None]:
    """Our settings last only as long as the block, so the program's own use of JAX is not changed."""
    if os.getpid() != _PROCESS:
        raise UnsupportedError("XLA would hang in a forked process: keep its tensors on the CPU, or spawn it")
    try:
        with jax.enable_x64(True), jax.debug_nans(False), jax.debug_infs(False), jax.transfer_guard("allow"):
            yield
    except jax.errors.JaxRuntimeError as error:
        if error.error_code_string == "RESOURCE_EXHAUSTED":
            raise MemoryError(str(error)) from None
        raise


@contextlib.contextmanager
def tracing() -> Iterator[None]:
    with (
        in_jax(),
        jax.disable_jit(False),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
    ):
        yield


def open_only(index: int) -> None:
    """Before the cards are first asked for. JAX would open each one, which takes some of its memory."""
    if jax.config.read("jax_cuda_visible_devices") == "all":  # type: ignore[no-untyped-call]
        chosen = os.environ.get("JAX_CUDA_VISIBLE_DEVICES") or str(index)
        jax.config.update("jax_cuda_visible_devices", chosen)  # type: ignore[no-untyped-call]


def cards(platform: str | None) -> list[jax.Device]:
    """Memory is taken as it is needed, up to the whole card, unless the user has told JAX otherwise."""
    given = {name.replace("PYTHON_CLIENT_MEM", "CLIENT_MEM") for name in os.environ}  # it has two names
    ours = {name: value for name, value in _GROWTH.items() if name not in given}
    if os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE", "0").lower() not in ("0", "false"):
        ours = {}  # the whole card cannot be taken at once
    os.environ.update(ours)
    try:
        return list(jax.local_devices(backend=platform))
    finally:
        for name in ours:
            del os.environ[name]


def upload(array: Array, card: jax.Device) -> jax.Array:
    with in_jax():
        copy = np.array(array, order="C")  # JAX may go on using the array's memory
        return cast(jax.Array, jax.device_put(copy, card))


def download(memory: jax.Array) -> Array:
    with in_jax():
        return np.asarray(memory)


@functools.partial(jax.jit, static_argnums=1)
def _refitted(x: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    return jax.lax.pad(x, np.zeros((), x.dtype), [(0, new - old, 0) for old, new in zip(x.shape, shape)])


def refitted(memory: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Cut off, or filled up, at the end of each axis."""
    with in_jax():
        return cast(jax.Array, _refitted(memory, shape))


def is_ready(memory: jax.Array) -> bool:
    """Raises the error of the work that was to make it."""
    if ready := bool(memory.is_ready()):  # type: ignore[attr-defined]
        wait_for(memory)
    return ready


def wait_for(memory: jax.Array) -> None:
    with in_jax():
        if not memory.is_deleted():
            memory.block_until_ready()
