"""Operators by which ranks communicate. `oarlock.distributed` records them, and gives them their references.

`ranks` names a group's members in order, and every other rank in an attribute is numbered as in the job too.
A device may claim any of `COLLECTIVES`. They are not in `OPS`: one process cannot check them, and no model
file holds them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from oarlock.graph import Attrs, DType, Primitive, Shape, TensorType, sizes
from oarlock.graph.dtypes import ALL, STORED, bool_
from oarlock.ops.define import common_dtype, require

Ranks = tuple[int, ...]
Types = tuple[TensorType, ...]

COLLECTIVES: dict[str, Collective] = {}


class Communication(Primitive):
    """`on_card` is the reference for a device that keeps the data. It takes that device, and its buffers."""

    communicates = True

    def __init__(self, name: str, type_rule: Callable[..., Types], dtypes: Sequence[DType] = STORED) -> None:
        super().__init__(name, type_rule, self._unconnected, dtypes, host=True, effect=True)
        self.on_card: Callable[..., list[Any]] = self._unconnected

    def _infer(self, types: Sequence[TensorType | None], attrs: Attrs) -> Types:
        """Where MPI runs it, a `label` says more of what the ranks must agree on."""
        return super()._infer(types, {name: attr for name, attr in attrs.items() if name != "label"})

    def _unconnected(self, *arrays: Any, **attrs: Any) -> NoReturn:
        raise RuntimeError(f"{self.name}: this process has not joined a job")


class Collective(Communication):
    """`start` takes a ticket and then the same operands, and only begins. `wait` gives the results."""

    def __init__(self, type_rule: Callable[..., Types], dtypes: Sequence[DType]) -> None:
        super().__init__(type_rule.__name__, type_rule, dtypes)
        self.start = Communication(f"{self.name}_start", lambda *operands, **attrs: ())
        self.start.size_attrs = self.size_attrs
        COLLECTIVES[self.name] = self


def _collective(dtypes: Sequence[DType] = STORED) -> Callable[[Callable[..., Types]], Collective]:
    return lambda type_rule: Collective(type_rule, dtypes)


@_collective(ALL)
def all_reduce(*xs: TensorType, ranks: Ranks, kind: str) -> Types:
    """Combines each operand over the ranks. `kind` is sum, avg, prod, max or min."""
    common_dtype(*xs)
    return xs


@_collective()
def all_gather(*xs: TensorType, ranks: Ranks) -> Types:
    """Every rank's operands, each along a new first axis."""
    return tuple(TensorType(common_dtype(*xs), (len(ranks), *x.shape)) for x in xs)


@_collective(ALL)
def reduce_scatter(*xs: TensorType, ranks: Ranks, kind: str) -> Types:
    """Each operand has a row for each rank, which gets the combination of all those rows."""
    require(
        all(x.ndim and sizes.maybe_equal(x.shape[0], len(ranks)) for x in xs), "needs a row for each rank"
    )
    return tuple(TensorType(common_dtype(*xs), x.shape[1:]) for x in xs)


@_collective()
def broadcast(*xs: TensorType, ranks: Ranks, root: int) -> Types:
    """The operands of the rank `root`."""
    common_dtype(*xs)
    return xs


@_collective()
def all_to_all(
    *xs: TensorType, ranks: Ranks, targets: Ranks, sources: Ranks, shapes: tuple[Shape, ...], dtype: DType
) -> Types:
    """Each operand goes to one of the `targets`, and each result comes from one of the `sources`."""
    require(len(xs) == len(targets) and len(shapes) == len(sources), "needs a rank for each tensor")
    require(all(x.dtype is dtype for x in xs), "dtypes differ")
    return tuple(TensorType(dtype, shape) for shape in shapes)


NOTHING: dict[str, Any] = {"targets": (), "sources": (), "shapes": (), "dtype": bool_}  # makes it a barrier


@_collective()
def send(x: TensorType, *, peer: int, tag: int) -> Types:
    """Messages between two ranks that have one tag arrive in order."""
    return ()


@_collective()
def recv(*, peer: int, tag: int, shape: Shape, dtype: DType) -> Types:
    """The next message from `peer` with that tag."""
    return (TensorType(dtype, shape),)


def _wait(ticket: TensorType, *, shapes: tuple[Shape, ...], dtypes: tuple[DType, ...]) -> Types:
    return tuple(map(TensorType, dtypes, shapes))


wait = Communication("wait", _wait)

GROUPWISE = all_reduce, all_gather, reduce_scatter, broadcast, all_to_all  # unlike messages
