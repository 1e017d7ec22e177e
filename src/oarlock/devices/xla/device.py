"""The devices. JAX is imported only when one of them is asked for."""

from __future__ import annotations

import functools
import importlib.util
import os
import pkgutil
import platform
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from oarlock import settings
from oarlock.devices.built import Runner
from oarlock.devices.graph_device import GraphDevice
from oarlock.devices.protocol import AbsentError, Buffer, Compiled, InputInfo, Properties
from oarlock.devices.xla import driver, modes
from oarlock.graph import Array, Graph, Node, SizeScope
from oarlock.ops.collectives import GROUPWISE, wait
from oarlock.ops.indexing import check

if TYPE_CHECKING:
    import jax

    from oarlock.devices.xla.link import Link

_OLDEST_JAX = (0, 10)
_COMMUNICATION = {*GROUPWISE, *(op.start for op in GROUPWISE), wait}
_MEMORY = {
    "allocated": "bytes_in_use", "max_allocated": "peak_bytes_in_use",
    "reserved": "pool_bytes", "max_reserved": "peak_pool_bytes",
}  # fmt: skip


def _require_recent_jax() -> None:
    from importlib.metadata import version  # slow, but far quicker than importing JAX

    found = version("jax")
    if tuple(map(int, re.findall(r"\d+", found)[:2])) < _OLDEST_JAX:
        raise ImportError(f"JAX {found} is older than {'.'.join(map(str, _OLDEST_JAX))}")


class Xla(GraphDevice):
    description = "XLA, on whatever JAX finds"
    symbolic = reuses_inputs = _runs_ahead = True
    _platform: str | None = None
    _advice = 'install Oarlock with its "xla" extra, or run `pip install --upgrade jax`'

    @classmethod
    def _cards(cls, only: int | None = None) -> list[jax.Device]:
        try:
            _require_recent_jax()
            from oarlock.devices.xla import client

            if only is not None:
                client.open_only(only)
            return client.cards(cls._platform)
        except (ImportError, RuntimeError) as error:
            raise AbsentError(
                f"there is no {cls._platform or 'xla'} device ({error}): {cls._advice}"
            ) from None

    @classmethod
    def count(cls) -> int:
        return len(cls._cards())

    def _open(self, index: int) -> jax.Device:
        return self._cards()[index]

    def __init__(self, index: int = 0) -> None:
        super().__init__(index)
        self._card = card = self._open(index)
        from oarlock.devices.xla import buckets, client, compiling, lowering, rules, segments

        self._buckets, self._client, self._compiling, self._lowering = buckets, client, compiling, lowering
        self._segments, self.table = segments, rules.TABLE
        self._latest: Sequence[jax.Array] = ()
        self.description = f"XLA on {card.device_kind}, through JAX"
        self.is_rocm = "rocm" in card.client.platform_version
        self.capability = (
            str(card.compute_capability) if card.platform == "gpu" and not self.is_rocm else None
        )
        since_ampere = float(self.capability or 0) >= 8
        self.abilities = modes.Abilities(card.platform != "cpu", since_ampere, since_ampere)

    def claims(self, node: Node) -> bool:
        return node.op is check or node.op in _COMMUNICATION or self._lowering.claims(node)

    def precision(self, operator: str, dtype: str) -> str:
        """TF32 has the fraction bits of float16."""
        from oarlock.devices.xla import products

        rounded = dtype == "float32" and products.is_in_tf32(operator, modes.current(self.abilities))
        return "float16" if rounded else dtype

    def upload(self, array: Array) -> jax.Array:
        return self._client.upload(array, self._card)

    def download(self, memory: jax.Array) -> Array:
        return self._client.download(memory)

    def read(self, buffer: Buffer) -> Array:
        return buffer.read() if isinstance(buffer, self._buckets.PaddedBuffer) else super().read(buffer)

    def compile(self, graph: Graph, sources: Sequence[InputInfo], scope: SizeScope) -> Compiled:
        if any(node.op.communicates for node in graph.nodes):
            return self._segments.Segmented(self, graph, sources, scope)
        if scope.symbols:
            return self._buckets.Bucketed(self, graph, sources, scope)
        return super().compile(graph, sources, scope)

    def build(self, graph: Graph) -> Runner:
        return self.specialize(graph, 0, ())

    def specialize(self, graph: Graph, scalars: int, reused: Sequence[int]) -> Runner:
        program = self._lowering.Program(graph, scalars, reused)
        compiled = functools.cache(functools.partial(self._compiling.compile_program, program, self._card))
        compiled(modes.current(self.abilities))

        def run(*inputs: jax.Array | complex) -> Sequence[jax.Array]:
            results = compiled(modes.current(self.abilities))(*inputs)
            self._latest = results[-1:]
            return results

        return run

    def seat(self) -> tuple[str, str] | None:
        """Its platform, and what tells it from other ranks' cards. None if it cannot be linked to those."""
        if self._card.platform == "cpu":
            return "cpu", f"{platform.node()} {os.getpid()}"
        if self.capability and driver.cards():
            return "cuda", f"{platform.node()} {driver.bus_address(self._card.local_hardware_id)}"
        return None

    def new_link(self, rank: int, count: int, host: str) -> Link:
        from oarlock.devices.xla.link import Link

        return Link(self._card, rank, count, host)

    def synchronize(self) -> None:
        """A card works through its graphs in order, so the last one stands for all."""
        for memory in self._latest:
            self._client.wait_for(memory)

    def memory(self) -> Mapping[str, int]:
        known = self._card.memory_stats() or {}
        return {name: known[key] for name, key in _MEMORY.items() if key in known}


class Gpu(Xla):
    description = "XLA on a GPU, through JAX"
    _platform = "gpu"
    _advice = 'run `pip install --upgrade "jax[cuda13]"`, or "jax[cuda12]" for an older driver'

    @classmethod
    def count(cls) -> int:
        # Every start-up asks, and importing JAX takes a second.
        spec = importlib.util.find_spec("jax_plugins")
        builds = pkgutil.iter_modules(spec.submodule_search_locations or []) if spec else ()
        if not any(build.name.startswith(("xla_cuda", "xla_rocm")) for build in builds):
            raise AbsentError(f"there is no gpu device, as JAX is not compiled with CUDA here: {cls._advice}")
        return len(driver.cards()) or super().count()

    def _open(self, index: int) -> jax.Device:
        """Where a host has several ranks, each opens only the card that it uses first."""
        shared = settings.count("PADDLE_LOCAL_SIZE", 1) > 1 and len(driver.cards()) > 1
        cards = {card.local_hardware_id: card for card in self._cards(index if shared else None)}
        if index not in cards:
            raise AbsentError(
                f"gpu:{index} is not open in this process, which has {', '.join(f'gpu:{n}' for n in cards)}."
                " A rank opens only its own card, unless JAX_CUDA_VISIBLE_DEVICES names others"
            )
        return cards[index]

    def device_properties(self) -> Properties | None:
        return driver.cards()[self.index] if self.capability else None

    @property
    def versions(self) -> tuple[int, int] | None:
        """CUDA's and cuDNN's, as in 13000 and 91900."""
        from oarlock.devices.xla import cudnn

        return cudnn.versions() if self.capability else None


class Tpu(Xla):
    description = "XLA on a TPU, through JAX"
    _platform = "tpu"
    _advice = 'run `pip install "jax[tpu]"` on a machine that has one'

    @classmethod
    def count(cls) -> int:
        if importlib.util.find_spec("libtpu") is None:
            raise AbsentError(f"there is no tpu device: {cls._advice}")
        return super().count()
