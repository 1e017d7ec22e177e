"""Operators with nested graphs or effects. The runtime drives a region that a device does not claim."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from oarlock.graph import Array, Composite, Gradients, Graph, Node, TensorType, Value, build, inline, sizes
from oarlock.graph.dtypes import bool_
from oarlock.ops.autodiff import forward_of, pull_back
from oarlock.ops.define import composite, primitive, require
from oarlock.ops.movement import filled, reshape

# A reference receives each nested graph as a function from arrays to arrays.
Region = Callable[..., list[Array]]


def _types(values: Sequence[Value]) -> tuple[TensorType, ...]:
    return tuple(value.type for value in values)


def _is_flag(types: Sequence[TensorType]) -> bool:
    return len(types) == 1 and types[0].dtype is bool_ and types[0].size == 1


@primitive(lambda flag, *operands, then, otherwise: (then if flag.item() else otherwise)(*operands), [bool_])
def if_(flag: TensorType, *operands: TensorType, then: Graph, otherwise: Graph) -> tuple[TensorType, ...]:
    require(_is_flag([flag]), "the condition must be one bool")
    require(_types(then.inputs) == _types(otherwise.inputs) == operands, "the branches take other operands")
    require(_types(then.outputs) == _types(otherwise.outputs), "the branches give different types")
    return _types(then.outputs)


if_.holomorphic = False  # the branches' own gradients see to complex values


@if_.gradient
def _if_grad(
    g: Value | Gradients, out: object, flag: Value, *operands: Value, then: Graph, otherwise: Graph
) -> Gradients:
    given = {
        position: by for position, by in enumerate(g if isinstance(g, tuple) else (g,)) if by is not None
    }

    def backward(branch: Graph) -> Graph:
        def body(*arguments: Value) -> list[Value]:
            inputs, cotangents = arguments[: len(operands)], arguments[len(operands) :]
            nodes, copies = inline(pure, inputs)
            seeds = [(copies[branch.outputs[position]], by) for position, by in zip(given, cotangents)]
            return [
                by or filled(0, x.dtype, x.shape) for by, x in zip(pull_back(nodes, seeds, inputs), inputs)
            ]

        # The branch runs again for its gradient, but its effects must not.
        pure = Graph(branch.inputs, [node for node in branch.nodes if node.outputs], branch.outputs)
        return build(body, _types([*operands, *given.values()]))

    return None, *if_.results(
        flag, *operands, *given.values(), then=backward(then), otherwise=backward(otherwise)
    )


def hides_branch(node: Node) -> bool:
    """Whether this is the gradient of a branch, or the gradient of that."""
    return node.op is not if_ and forward_of(node.op) is if_


def _while(*state: Array, condition: Region, body: Region) -> list[Array]:
    values = list(state)
    while condition(*values)[0].item():
        values = body(*values)
    return values


@primitive(_while)
def while_(*state: TensorType, condition: Graph, body: Graph) -> tuple[TensorType, ...]:
    require(_is_flag(_types(condition.outputs)), "the condition must give one bool")
    steady = _types(condition.inputs) == _types(body.inputs) == _types(body.outputs) == state
    require(steady, "the state must keep its types")
    return state


@composite()
def by_phase(trained: Value, tested: Value, *, training: bool) -> Value:
    """Lets a recorded program be turned from training to testing."""
    require(
        trained.dtype is tested.dtype and sizes.shapes_agree(trained.shape, tested.shape), "the types differ"
    )
    if training or tested.type is trained.type:
        return trained if training else tested
    return reshape(tested, shape=trained.shape)


# A trace puts this before a call that assumed something of unknown sizes. It goes once they are known.
assumed = Composite("assumed", lambda x, *, assumption: x)


def _print(x: Array, *, message: str, limit: int, turns: Iterator[bool] | None) -> list[Array]:
    if turns is None or next(turns, False):
        print(
            message,
            np.array2string(x, threshold=limit if limit >= 0 else x.size, edgeitems=max(limit // 2, 1)),
        )
    return []


@primitive(_print, host=True, effect=True)
def print_(
    x: TensorType, *, message: str, limit: int, turns: Iterator[bool] | None
) -> tuple[TensorType, ...]:
    """Shows about `limit` elements, or all if that is negative, until the `turns` run out."""
    return ()
