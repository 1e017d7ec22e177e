"""Sharded values that are cut to save memory, in a program that goes on as if they were whole.

Such a program's plain tensors may differ between ranks. So a portion that meets one is gathered for that
call alone, and the result is plain. The tape saves only the portion, and the gradient's call gathers again.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

from oarlock.devices import Device
from oarlock.distributed import bundles, job
from oarlock.distributed.flights import untaped
from oarlock.distributed.pieces import piece_or_zeros
from oarlock.distributed.sharded import Partials, Sharded, whole_on
from oarlock.graph import DType
from oarlock.ops.elementwise import add, cast, detach
from oarlock.ops.movement import reshape, transpose
from oarlock.runtime.execute.calls import CallInfo
from oarlock.runtime.lazy.values import Lazy
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.base import TensorBase, wrap
from oarlock.runtime.tensor.dispatch import apply, value_of
from oarlock.sharding.layouts import Layout, Mesh


class Home(NamedTuple):
    """What a portion is once it has been gathered."""

    along: int  # the axis of the mesh that it is gathered along
    plain: bool  # or else it is still sharded, along the mesh's other axes
    label: str  # so that ranks which gather different parameters of one shape get an error

    def layout(self, cut: Layout) -> Layout:
        return Layout(cut.mesh, (*cut.splits[: self.along], None, *cut.splits[self.along + 1 :]))

    def split(self, cut: Layout, shape: Any) -> bundles.Split:
        """How that cuts what this rank would hold at home."""
        me = job.rank()
        own = self.layout(cut).box(shape, me).shape
        return bundles.Split(own, cut.splits[self.along], cut.mesh.line(me, self.along))


class Portion(Sharded):
    """A reduced gradient, or an optimizer's state. With its like and with numbers, it stays in pieces."""

    __slots__ = ("home",)
    home: Home
    records_first = True

    @classmethod
    def made_of(cls, value: Sharded, home: Home) -> Self:
        made = cls(value.type, value.device, value.layout, value.piece, value.partials)
        made.home = home
        return made

    @property
    def is_visible(self) -> bool:
        return not self.home.plain

    def bare(self) -> Sharded:
        return Sharded(self.type, self.device, self.layout, self.piece, self.partials)

    def gathered(self) -> Lazy:
        piece = self.bare().combined().piece
        if piece is not None and self.layout.splits[self.home.along] is not None:
            split = self.home.split(self.layout, self.type.shape)
            piece = value_of(bundles.gather([wrap(piece)], [split], self.home.label)[0])
        return self.at_home(piece)

    def at_home(self, gathered: Lazy | None) -> Lazy:
        if self.home.plain and gathered is not None:
            return gathered
        return Sharded(self.type, self.device, self.home.layout(self.layout), gathered)

    def arranged(self, value: Lazy) -> Lazy:
        cut = self.bare().arranged(_bare(value))
        return self.made_of(cut, self.home) if isinstance(cut, Sharded) else cut

    def with_piece(self, change: Callable[[Lazy], Lazy], dtype: DType, device: Device) -> Self:
        return self.made_of(self.bare().with_piece(change, dtype, device), self.home)

    def stays_cut(self, call: CallInfo, operands: Sequence[Any]) -> bool:
        others = (x for x in operands if isinstance(x, Lazy) and not isinstance(x, Portion))
        return not call.op.effect and all(x.type.size == 1 for x in others)

    def record(self, call: CallInfo, operands: Sequence[Any], parameters: int) -> list[Lazy]:
        portions = [x for x in operands if isinstance(x, Portion)]
        with state.autocast(None):  # the call's types are settled
            if all(x.stays_cut(call, operands) for x in portions):
                return [*map(self._result, self.bare().record(call, [*map(_bare, operands)], parameters))]
            whole = {x: x.gathered() for x in dict.fromkeys(portions)}
            given = [wrap(whole.get(x, x)) if isinstance(x, Lazy) else x for x in operands]  # type: ignore[call-overload]
            for position, (tensor, x) in enumerate(zip(given, operands)):
                if parameters >> position & 1 and x not in whole:
                    tensor._is_parameter = True
            return [*map(value_of, apply(call.op, given, call.attrs))]

    def _result(self, value: Any) -> Lazy:
        made = self.made_of(value, self.home)
        return made.gathered() if value.layout.splits[self.home.along] is None else made


class Weight(Portion):
    """A parameter in stage 3. Even a number that it meets may be each rank's own."""

    __slots__ = ()

    def stays_cut(self, call: CallInfo, operands: Sequence[Any]) -> bool:
        """The tape would otherwise save a whole copy of each weight that is cast or transposed."""
        return call.op in (cast, detach, reshape, transpose)


def summed(total: Callable[[list[TensorBase]], TensorBase], tensors: Sequence[TensorBase]) -> TensorBase:
    """What `total` gives, which sums over their elements. Portions cut alike share one message."""
    others, alike = [], dict[tuple[Mesh, Partials], list[Any]]()
    for tensor in tensors:
        if isinstance(value := value_of(tensor), Portion) and not any(value.partials):
            partials = (*(None if axis is None else "sum" for axis in value.layout.splits),)
            alike.setdefault((value.layout.mesh, partials), []).append(value)
        else:
            others.append(tensor)
    sums = [total(others)] if others else []
    for (mesh, partials), portions in alike.items():
        own = value_of(total([wrap(piece_or_zeros(x)) for x in portions]))
        piece = own if job.rank() in mesh.ranks else None
        whole: Any = Sharded(own.type, own.device, whole_on(mesh), piece, partials).combined()
        sums.append(wrap(whole if any(x.is_visible for x in portions) else whole.piece))
    return functools.reduce(lambda x, y: untaped(add, x, y)[0], sums)


def _bare(operand: Any) -> Any:
    return operand.bare() if isinstance(operand, Portion) else operand
