"""The kernels of the direct tier. An operator without one is decomposed, or runs its reference."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar

from oarlock.graph import Node, Op, Size, dtypes

F = TypeVar("F", bound=Callable[..., Any])

# A result is new memory, all of the first operand in another shape, or any part of any operand.
Memory = Literal["new", "reshaped", "view"]


def touched(node: Node) -> Size:
    return sum(value.type.size for value in (*node.operands, *node.outputs))


class Kernel(NamedTuple):
    """Its function takes a node's operands, with None for an absent one, and then its attributes.

    It gives an array of the result's type, or a sequence of them if the node has several results. Axes may
    lie in any order, and a value without axes may be a NumPy scalar. Operands may be read-only views with any
    strides. It raises no warnings, since the caller has turned NumPy's off.
    """

    function: Callable[..., Any]
    takes: Callable[[Node], bool] = lambda node: True  # it may ask for dtypes, ranks and attributes
    work: Callable[[Node], Size] = touched  # in the time that a simple ufunc takes for each element touched
    memory: Memory = "new"
    bulk: Callable[[Node], Size] | None = None  # elements; with few, the composite's body runs instead
    # Half-precision operands are left to the operator's body, widened for the function, or given as they are.
    halves: Literal["refused", "widened", "kept"] = "refused"
    pointwise: bool = False  # each element depends on the operands' at its place alone
    takes_out: bool = False  # as a ufunc does, and `out` may be an operand
    binds: bool = False  # the function takes the operands' shapes instead, and gives a function of the arrays


_kernels: defaultdict[Op, list[Kernel]] = defaultdict(list)


def kernel(*ops: Op, **traits: Any) -> Callable[[F], F]:
    """Makes a function the kernel of these operators, ahead of those that they have."""

    def register(function: F) -> F:
        for op in ops:
            _kernels[op].insert(0, Kernel(function, **traits))
        return function

    return register


def has_halves(node: Node) -> bool:
    return any(value.dtype in dtypes.HALVES for value in (*node.operands, *node.outputs))


def kernel_for(node: Node) -> Kernel | None:
    offered = _kernels.get(node.op, ())
    return next(
        (x for x in offered if (x.halves != "refused" or not has_halves(node)) and x.takes(node)), None
    )
