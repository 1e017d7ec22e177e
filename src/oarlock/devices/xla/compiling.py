"""Compiles a program into one XLA executable, which later processes find on disk."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import pickle
import platform
import warnings
import zlib
from typing import Any

import jax
import jaxlib.version
from jax.experimental import serialize_executable

from oarlock.devices import disk_cache
from oarlock.devices.built import Runner
from oarlock.devices.xla import attention
from oarlock.devices.xla.client import in_jax
from oarlock.devices.xla.lowering import Program, lower
from oarlock.devices.xla.modes import Modes
from oarlock.ops.creation import number_array

_FEWEST_NODES = 16  # that are kept on disk for the host, which compiles fewer about as fast as it loads them


def options(modes: Modes) -> dict[str, Any]:
    return {
        "xla_allow_excess_precision": False,  # or XLA may skip a rounding that the program asked for
        **({"xla_gpu_deterministic_ops": True} if modes.deterministic else {}),
    }


@functools.cache
def _compiler(card: jax.Device) -> str:
    """All that decides, beside a program and its modes, what an executable holds and where it runs."""
    own = disk_cache.code_version("devices/xla", "graph", "ops", "passes")
    host = platform.node() if card.platform == "cpu" else ""  # its code is for this very processor
    library = (
        jax.__version__,
        jaxlib.version.__version__,
        card.client.platform_version,
        os.environ.get("XLA_FLAGS"),
    )
    return f"{own} {library} {card.device_kind} {card.id} {host}"


def _recalled(name: str, card: jax.Device) -> jax.stages.Compiled | None:
    if (stored := disk_cache.read(name)) is not None:
        with contextlib.suppress(jax.errors.JaxRuntimeError):  # such as after a change of driver
            code, takes, gives = pickle.loads(zlib.decompress(stored))
            return serialize_executable.deserialize_and_load(code, takes, gives, card.client, [card])  # type: ignore[no-any-return]
    return None


def _compiled(program: Program, card: jax.Device, modes: Modes) -> jax.stages.Compiled:
    try:
        return lower(program, card, modes).compile(options(modes))
    except (jax.errors.JaxRuntimeError, RuntimeError, ImportError) as error:
        if not (modes.fused_attention and any(x.op in attention.OPERATORS for x in program.graph.nodes)):
            raise
        compiled = _compiled(program, card, modes._replace(fused_attention=False))
        warnings.warn(f"Oarlock: attention runs without cuDNN, which refused it: {error}", stacklevel=1)
        return compiled


def _executable(program: Program, card: jax.Device, modes: Modes) -> jax.stages.Compiled:
    if card.platform == "cpu" and len(program.graph.nodes) < _FEWEST_NODES:
        return _compiled(program, card, modes)
    described = f"{_compiler(card)} {modes} {program[1:]} {disk_cache.text_of(program.graph)}"
    name = hashlib.sha256(described.encode()).hexdigest()
    if (executable := _recalled(name, card)) is None:
        executable = _compiled(program, card, modes)
        with contextlib.suppress(jax.errors.JaxRuntimeError, NotImplementedError, ValueError):
            parts = serialize_executable.serialize(executable)
            disk_cache.write(name, zlib.compress(pickle.dumps(parts), 1))
    return executable


def compile_program(program: Program, card: jax.Device, modes: Modes) -> Runner:
    count, packs = program.tensors, program.packs()
    with in_jax():
        executable = _executable(program, card, modes)

    def run(*inputs: jax.Array | complex) -> list[jax.Array]:
        vectors = [number_array([inputs[n] for n in positions], dtype) for dtype, positions in packs.items()]
        with in_jax():
            results: list[jax.Array] = executable(*inputs[:count], *vectors)
        return results

    return run
