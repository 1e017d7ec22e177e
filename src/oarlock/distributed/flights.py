"""Records one collective on tensors, whole or as a start and a later wait."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from oarlock.devices import Device
from oarlock.devices.xla.device import Xla
from oarlock.distributed import carrying
from oarlock.graph import Node, Op, Shape, TensorType, Value, dtypes
from oarlock.ops import collectives, movement
from oarlock.ops.collectives import Collective
from oarlock.runtime.lazy import outstanding
from oarlock.runtime.lazy.values import Deferred, DistributedValue, Scalar
from oarlock.runtime.tensor import state, tape
from oarlock.runtime.tensor.base import TensorBase, wrap
from oarlock.runtime.tensor.dispatch import Operand, apply, copy_of, value_of
from oarlock.runtime.tensor.placement import device_of

Tensors = list[TensorBase]

_tickets = itertools.count()


def untaped(op: Op, *operands: Operand, **attrs: Any) -> Tensors:
    with state.grad_mode(False), state.autocast(None):
        return apply(op, operands, attrs)


def reshaped(x: TensorBase, shape: Shape) -> TensorBase:
    type = value_of(x).type
    return x if type is TensorType(type.dtype, shape) else untaped(movement.reshape, x, shape=shape)[0]


class Flight:
    """Unless it is `sync`, it travels during the work that is recorded before its `results` are asked for.

    Its operands have one dtype. The ranks must agree on its `label` too. If it is `apart`, they may begin
    it at different points among their other collectives.
    """

    def __init__(
        self, op: Collective, operands: Sequence[TensorBase], sync: bool = True, label: str = "",
        apart: bool = False, device: Device | None = None, **attrs: Any,
    ) -> None:  # fmt: skip
        values = [*map(value_of, operands)]
        if any(isinstance(value, DistributedValue) and value.is_visible for value in values):
            raise TypeError(f"{op.name}: needs a Tensor, not a sharded one; use reshard")
        self._device = device = device or (device_of(operands[0]) if operands else state.current_device())
        self._results: Tensors | None = None
        self._ticket: Scalar | None = None
        if sync and device.host and len(attrs.get("ranks", ())) != 1:  # the usual case, which must be cheap
            self._results = self._recorded(op, operands, attrs | {"label": label} if label else attrs)
            return
        inputs = [value.type for value in values]
        self._types = op.infer(inputs, attrs)
        if len(attrs.get("ranks", ())) == 1:  # needs no MPI, and only shapes may change
            self._results = [reshaped(copy_of(x), type.shape) for x, type in zip(operands, self._types)]
            return
        # A plug-in that claims it has queues and checks of its own. XLA uses ours.
        node = Node(op, (*map(Value, inputs),), attrs, (*map(Value, self._types),))
        by_itself = device.claims(node) and not isinstance(device, Xla)
        attrs |= {"label": label} if label and not by_itself else {}
        if sync or by_itself:
            self._results = self._recorded(op, operands, attrs)
            return
        self._ticket = Scalar(next(_tickets), dtypes.int64)
        self._recorded(op.start, [self._ticket, *operands], attrs | ({"apart": True} if apart else {}))
        self._abandon = weakref.finalize(self, carrying.give_up, self._ticket.number)
        if state.current_trace() is not None:  # the ticket serves every run of the program
            self._abandon.detach()

    def _recorded(self, op: Op, operands: Sequence[Operand], attrs: dict[str, Any]) -> Tensors:
        tape.hands_over_early = True
        with state.on(self._device):
            outstanding.run(but=state.thread.dispatch.pending)
            return untaped(op, *operands, **attrs)

    def results(self) -> Tensors:
        """Records the wait, the first time."""
        if self._results is None:
            self._abandon.detach()
            shapes, kinds = (*(x.shape for x in self._types),), (*(x.dtype for x in self._types),)
            self._results = self._recorded(
                collectives.wait, [self._ticket], {"shapes": shapes, "dtypes": kinds}
            )
        return self._results

    def later(self, shape: Shape, make: Callable[[Tensors], TensorBase]) -> TensorBase:
        """What `make` gives from the results. The wait is recorded at that tensor's first use."""
        if self._results is not None or state.current_trace() is not None:
            return make(self.results())

        def resolve() -> Any:
            with state.isolated() if state.current_trace() is not None else state.on(self._device):
                return value_of(make(self.results()))

        return wrap(Deferred(TensorType(self._types[0].dtype, shape), self._device, resolve))

    def has_landed(self) -> bool:
        outstanding.run()
        return self._ticket is None or carrying.is_done(self._ticket.number)
