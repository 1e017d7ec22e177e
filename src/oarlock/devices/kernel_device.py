"""The base of a device that runs one kernel at a time."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TypeVar

from oarlock.devices.built import Runner
from oarlock.devices.graph_device import GraphDevice
from oarlock.devices.launching import Kernel, Launches
from oarlock.graph import Graph, Node, dtypes
from oarlock.ops.autodiff import operator_named
from oarlock.ops.collectives import COLLECTIVES
from oarlock.ops.creation import constant
from oarlock.ops.elementwise import detach

K = TypeVar("K", bound=Kernel)


class Kernels:
    """Kernels by operator and dtype.

    A kernel is called with the device, its result's type, its operands' memory (None where one is absent)
    and the operator's attributes as keywords. It gives new memory. Several results come as lists.
    """

    def __init__(self) -> None:
        self.rows: dict[str, dict[str, Kernel]] = {}
        self.by_value: set[tuple[str, str]] = set()
        self.in_place: set[tuple[str, str]] = set()

    def add(
        self, operator: str, dtype_names: Iterable[str], *, by_value: bool = False, in_place: bool = False
    ) -> Callable[[K], K]:
        """A decorator that registers a kernel.

        With `by_value`, a number among its operands comes as a NumPy scalar. With `in_place`, the keyword
        `spent` has the positions of the operands that nothing needs any more, whose memory a result may take.
        """
        names = list(dtype_names)
        if operator_named(operator) is None and operator not in COLLECTIVES:
            raise ValueError(f"there is no operator named {operator!r}")
        if unknown := [name for name in names if name not in dtypes.BY_NAME]:
            raise ValueError(f"{operator}: there is no dtype named {unknown[0]!r}")

        def register(kernel: K) -> K:
            self.rows.setdefault(operator, {}).update(dict.fromkeys(names, kernel))
            for flag, cells in (by_value, self.by_value), (in_place, self.in_place):
                (cells.update if flag else cells.difference_update)((operator, name) for name in names)
            return kernel

        return register


class KernelDevice(GraphDevice):
    """A subclass gives `kernels`, `upload` and `download`."""

    kernels: Kernels
    _takes_checks = True

    @property
    def table(self) -> Mapping[str, Collection[str]]:  # type: ignore[override]
        return self.kernels.rows

    @property
    def reuses_inputs(self) -> bool:  # type: ignore[override]
        return bool(self.kernels.in_place)

    def _lists(self, node: Node) -> bool:
        return node.op in (constant, detach) or super()._lists(node)

    def build(self, graph: Graph) -> Runner:
        return Launches(self, graph, 0, ())

    def specialize(self, graph: Graph, scalars: int, reused: Sequence[int]) -> Runner:
        if self.kernels.by_value or self.kernels.in_place:
            return Launches(self, graph, scalars, reused)
        return super().specialize(graph, scalars, reused)
