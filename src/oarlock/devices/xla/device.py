"""The devices. JAX is imported only when one of them is asked for."""

from __future__ import annotations

import importlib.util
import pkgutil
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from oarlock.devices.graph_device import GraphDevice, Runner
from oarlock.devices.protocol import AbsentError
from oarlock.graph import Array, Graph, Node
from oarlock.ops.scanning import scan
from oarlock.passes.decomposition import can_loop

if TYPE_CHECKING:
    import jax

_MEMORY = {
    "allocated": "bytes_in_use", "max_allocated": "peak_bytes_in_use",
    "reserved": "pool_bytes", "max_reserved": "peak_pool_bytes",
}  # fmt: skip


class Xla(GraphDevice):
    description = "XLA, on whatever JAX finds"
    _reuses_inputs = True
    _platform: str | None = None
    _advice = 'install Oarlock with its "xla" extra, or run `pip install jax`'

    @classmethod
    def _cards(cls) -> list[jax.Device]:
        try:
            from oarlock.devices.xla import client

            return client.cards(cls._platform)
        except (ImportError, RuntimeError) as error:
            raise AbsentError(
                f"there is no {cls._platform or 'xla'} device ({error}): {cls._advice}"
            ) from None

    @classmethod
    def count(cls) -> int:
        return len(cls._cards())

    def __init__(self, index: int = 0) -> None:
        from oarlock.devices.xla import client, compiling, rules

        super().__init__(index)
        self._card, self.table = self._cards()[index], rules.TABLE
        self._client, self._compiling = client, compiling
        self._latest: Sequence[jax.Array] = ()
        self.description = f"XLA on {self._card.device_kind}, through JAX"

    def claims(self, node: Node) -> bool:
        return can_loop(node, self._compiling.has_rule) if node.op is scan else super().claims(node)

    def upload(self, array: Array) -> jax.Array:
        return self._client.upload(array, self._card)

    def download(self, memory: jax.Array) -> Array:
        return self._client.download(memory)

    def build(self, graph: Graph) -> Runner:
        return self._build(graph, 0, ())

    def _build(self, graph: Graph, scalars: int, reused: Sequence[int]) -> Runner:
        executable = self._compiling.compile_graph(graph, scalars, reused, self._card)

        def run(*inputs: jax.Array | complex) -> Sequence[jax.Array]:
            results = executable(*inputs)
            self._latest = results[-1:]
            return results

        return run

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
    _advice = 'run `pip install "jax[cuda13]"`, or "jax[cuda12]" for an older driver'

    @classmethod
    def _cards(cls) -> list[jax.Device]:
        # Every start-up asks, and importing JAX takes a second.
        spec = importlib.util.find_spec("jax_plugins")
        builds = pkgutil.iter_modules(spec.submodule_search_locations or []) if spec else ()
        if not any(build.name.startswith(("xla_cuda", "xla_rocm")) for build in builds):
            raise AbsentError(f"there is no gpu device, as JAX is not compiled with CUDA here: {cls._advice}")
        return super()._cards()

    @property
    def capability(self) -> str | None:
        return None if self.is_rocm else str(self._card.compute_capability)

    @property
    def is_rocm(self) -> bool:
        return "rocm" in self._card.client.platform_version


class Tpu(Xla):
    description = "XLA on a TPU, through JAX"
    _platform = "tpu"
    _advice = 'run `pip install "jax[tpu]"` on a machine that has one'

    @classmethod
    def _cards(cls) -> list[jax.Device]:
        if importlib.util.find_spec("libtpu") is None:
            raise AbsentError(f"there is no tpu device: {cls._advice}")
        return super()._cards()
