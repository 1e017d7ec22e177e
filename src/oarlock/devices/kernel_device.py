"""The base of a device that runs one kernel at a time."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeVar

from oarlock.devices.graph_device import GraphDevice, Runner
from oarlock.devices.protocol import dtypes_of
from oarlock.graph import Graph, Node, Value, dtypes
from oarlock.ops.autodiff import operator_named
from oarlock.ops.collectives import COLLECTIVES
from oarlock.ops.creation import constant
from oarlock.ops.elementwise import detach
from oarlock.ops.indexing import CheckFailedError, check

Kernel = Callable[..., Any]
K = TypeVar("K", bound=Kernel)


class Kernels:
    """Kernels by operator and dtype.

    A kernel is called with the device, its result's type, its operands' memory (None where one is absent)
    and the operator's attributes as keywords. It gives new memory. Several results come as lists.
    """

    def __init__(self) -> None:
        self.rows: dict[str, dict[str, Kernel]] = {}

    def add(self, operator: str, dtype_names: Iterable[str]) -> Callable[[K], K]:
        """A decorator that registers a kernel."""
        names = list(dtype_names)
        if operator_named(operator) is None and operator not in COLLECTIVES:
            raise ValueError(f"there is no operator named {operator!r}")
        if unknown := [name for name in names if name not in dtypes.BY_NAME]:
            raise ValueError(f"{operator}: there is no dtype named {unknown[0]!r}")

        def register(kernel: K) -> K:
            self.rows.setdefault(operator, {}).update(dict.fromkeys(names, kernel))
            return kernel

        return register


class KernelDevice(GraphDevice):
    """A subclass gives `kernels`, `upload` and `download`."""

    kernels: Kernels
    _takes_checks = True

    @property
    def table(self) -> Mapping[str, Collection[str]]:  # type: ignore[override]
        return self.kernels.rows

    def claims(self, node: Node) -> bool:
        return node.op in (constant, detach) or super().claims(node)

    def _kernel_for(self, node: Node) -> Kernel:
        """A function of the operands' memory."""
        if node.op is constant:
            memory = self.upload(constant.reference(**node.attrs))
            return lambda: memory
        if node.op is detach:
            return lambda x: x
        if node.op is check:
            return functools.partial(self._check, node)
        kernel = self.kernels.rows[node.op.name][dtypes_of(node)[0].name]
        types = [value.type for value in node.outputs]
        return functools.partial(kernel, self, types[0] if len(types) == 1 else types, **node.attrs)

    def _check(self, node: Node, *operands: Any) -> Any:
        """Done on the host, so that no kernel ever meets a bad index."""
        try:
            check.reference(*map(self.download, operands), **node.attrs)
        except CheckFailedError as failure:
            failure.origin = node.origin
            raise
        return operands[0]

    def build(self, graph: Graph) -> Runner:
        last_use: dict[Value, Node | None] = {x: node for node in graph.nodes for x in node.operands}
        last_use.update(dict.fromkeys(graph.outputs))
        steps = [
            (node, self._kernel_for(node), {x for x in node.operands if last_use[x] is node})
            for node in graph.nodes
        ]

        def run(*inputs: Any) -> list[Any]:
            held: dict[Value | None, Any] = {None: None} | dict(zip(graph.inputs, inputs))
            for node, kernel, finished in steps:
                found = kernel(*[held[value] for value in node.inputs])
                held.update(zip(node.outputs, [found] if len(node.outputs) == 1 else found, strict=True))
                for value in finished:
                    del held[value]
            return [held[value] for value in graph.outputs]

        return run
