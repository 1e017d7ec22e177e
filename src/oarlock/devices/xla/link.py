"""A second XLA client on a rank's card, which reaches the others' cards over NCCL, or gloo on the host.

`jax.distributed` must start before JAX's back ends, on all ranks at once, and then changes them for the whole
process. This client can start at any time, and leaves the first one, its numbering and its cache alone.
Arrays pass between the two without a copy. JAX has no public way to any of this.
"""

from __future__ import annotations

import contextlib
import functools
import os
import queue
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import jax
import numpy as np
from jax._src import lib
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from oarlock.devices.protocol import Buffer
from oarlock.devices.xla import client, collectives
from oarlock.devices.xla.parcels import Parcel
from oarlock.graph import Array, Attrs, Op
from oarlock.ops.collectives import Collective, Ranks, all_gather

_CONNECTING_SECONDS = 60
# MPI's launcher watches the ranks. XLA would end a process whose peer stood still, as in a debugger.
_NEVER = {"heartbeat_timeout": 10**7, "shutdown_timeout": 10**7}
_PROGRAMS_KEPT = 512

_jaxlib: Any = lib


class Trip(NamedTuple):
    """One rank's part in a collective, packed and compiled."""

    is_ready: Callable[[], bool]  # whether the card has computed the operands
    run: Callable[[], Callable[[], list[Buffer]]]  # it waits for the other ranks, and gives what unpacks
    operands: Callable[[], list[Array]]  # for MPI to carry instead


@contextlib.contextmanager
def _without_proxy(host: str) -> Iterator[None]:
    """gRPC would reach even this host through `http_proxy`."""
    before = os.environ.get(name := "no_grpc_proxy")
    os.environ[name] = host
    try:
        yield
    finally:
        os.environ.pop(name) if before is None else os.environ.update({name: before})


def _viewed(memory: jax.Array, card: jax.Device) -> jax.Array:
    """The same memory, which must be ready, as another client's."""
    capsule = _jaxlib._jax.buffer_to_dlpack_managed_tensor(memory.addressable_data(0))
    return _jaxlib._jax.dlpack_managed_tensor_to_buffer(capsule, card, None, None)  # type: ignore[no-any-return]


def lower(op: Op, attrs: Attrs, parcels: jax.ShapeDtypeStruct) -> jax.stages.Lowered:
    """`parcels` has the rows of one rank after another's."""
    rule, (mesh, rows) = collectives.RULES[op], (parcels.sharding.mesh, parcels.sharding.spec)
    each = jax.shard_map(
        functools.partial(rule, **attrs), mesh=mesh, in_specs=rows, out_specs=rows, check_vma=False
    )
    return jax.jit(each).lower(parcels)


class Link:
    """The ranks take its steps together: `serve` on the first, and then `reach`, `connect` and `open`."""

    def __init__(self, card: jax.Device, rank: int, count: int, host: str) -> None:
        """`host` is the address at which the other ranks find this one."""
        if jax.distributed.is_initialized():  # NCCL's groups go by device numbers, which would then clash
            raise RuntimeError("the program has started jax.distributed itself")
        self._card, self._rank, self._count, self._host = card, rank, count, host
        self._service: Any = None
        self._line: Any = None
        self._program = functools.lru_cache(_PROGRAMS_KEPT)(self._compiled)
        self._orders: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = queue.SimpleQueue()
        self._worker = threading.Thread(target=self._work, name="oarlock-link", daemon=True)

    def serve(self) -> tuple[str, int]:
        """Starts the service through which the clients find each other, and gives its address."""
        with socket.create_server((self._host, 0)) as free:
            port = free.getsockname()[1]
        serving = _jaxlib._jax.get_distributed_runtime_service
        self._service = serving(f"{self._host}:{port}", self._count, **_NEVER)
        return self._host, port

    def reach(self, address: tuple[str, int]) -> None:
        """Raises where `connect` would end the process."""
        socket.create_connection(address, _CONNECTING_SECONDS).close()
        with _without_proxy(address[0]):
            self._unconnected = _jaxlib._jax.get_distributed_runtime_client(
                "{}:{}".format(*address), self._rank, init_timeout=_CONNECTING_SECONDS,
                shutdown_on_destruction=False, **_NEVER,
            )  # fmt: skip

    def connect(self) -> None:
        self._unconnected.connect()
        self._line = self._unconnected

    def open(self) -> None:
        place, clients = {"node_id": self._rank, "num_nodes": self._count}, _jaxlib.xla_client
        if self._card.platform == "cpu":
            gloo = _jaxlib._jax.make_gloo_tcp_collectives(self._line, hostname=self._host)
            opened = clients.make_cpu_client(
                distributed_client=self._line, collectives=gloo, num_devices=1, **place
            )
        else:
            own = {"visible_devices": [self._card.local_hardware_id], "preallocate": False}
            options = clients.generate_pjrt_gpu_plugin_options() | own | place
            opened = clients.make_c_api_client("cuda", options, self._line)
        self._client, self._cards = opened, {card.process_index: card for card in opened.devices()}
        self._worker.start()

    def trial(self) -> Callable[[], None]:
        """What raises unless a collective over all ranks works."""
        ranks = (*range(self._count),)
        launch = self._prepared(
            all_gather, {"ranks": ranks}, client.upload(np.array([[self._rank]]), self._card)
        )

        def run() -> None:
            if (*client.download(launch()).flat,) != ranks:
                raise RuntimeError("a trial of all_gather gave a wrong result")

        return run

    def _compiled(self, op: Op, shape: tuple[int, int], dtype: Any, ranks: Ranks, **attrs: Any) -> Any:
        mesh = Mesh(np.array([self._cards[rank] for rank in ranks]), (collectives.AXIS,))
        sharding = NamedSharding(mesh, PartitionSpec(collectives.AXIS))  # type: ignore[no-untyped-call]
        parcels = jax.ShapeDtypeStruct((len(ranks) * shape[0], shape[1]), dtype, sharding=sharding)  # type: ignore[no-untyped-call]
        # Each rank compiles by itself, and must not wait for the others' share of the tuning.
        options: Any = {"xla_allow_excess_precision": False, "xla_gpu_shard_autotuning": False}
        with client.tracing():
            return parcels, lower(op, {"ranks": ranks, **attrs}, parcels).compile(options)

    def _prepared(self, op: Op, attrs: Attrs, packed: jax.Array) -> Callable[[], jax.Array]:
        """Compiles, which needs no other rank. The result runs the collective, and waits for its end."""
        chosen = {name: attrs[name] for name in collectives.RULE_ATTRS if name in attrs}
        parcels, executable = self._program(op, packed.shape, packed.dtype, **chosen)

        def launch() -> jax.Array:
            with client.in_jax():
                own = _viewed(packed.block_until_ready(), self._cards[self._rank])
                whole = jax.make_array_from_single_device_arrays(parcels.shape, parcels.sharding, [own])
                return _viewed(executable(whole).block_until_ready(), self._card)

        return launch

    def trip(self, op: Collective, operands: Sequence[Buffer], attrs: Attrs) -> Trip | None:
        """None for a call that XLA cannot make."""
        if not collectives.has_rule(op, [x.type for x in operands], attrs):
            return None
        parcel = Parcel(op, operands, attrs)
        launch = self._prepared(op, attrs, parcel.packed)
        return Trip(
            lambda: client.is_ready(parcel.packed),
            lambda: functools.partial(parcel.results, launch()),
            parcel.operands,
        )

    def submit(self, work: Callable[[], Any]) -> Future[Any]:
        """A thread does one piece of work after another, since a launch may wait for the other ranks."""
        self._orders.put((work, outcome := Future[Any]()))
        return outcome

    def _work(self) -> None:
        while order := self._orders.get():
            try:
                order[1].set_result(order[0]())
            except Exception as error:
                order[1].set_exception(error)
            del order  # and its arrays

    def close(self) -> None:
        """Waits for all ranks. A client that outlived the service would abort its process."""
        if self._worker.is_alive():
            self._orders.put(None)
            self._worker.join()
        if self._line is not None:
            self._line.shutdown()
        if self._service is not None:
            self._service.shutdown()
