"""`scan` as a loop of kernels inside the plan. Its counter lies in memory, and is part of their indices."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from oarlock.devices.cpu.ir.expressions import Expr, Index, Rewrite, Storage, apply, combine, const, load
from oarlock.devices.cpu.ir.kernels import Kernel, Loop, Store
from oarlock.devices.cpu.lower.tensor_expr import KernelBuilder, TensorExpr, fills_storage, laid_out, own_axes
from oarlock.graph import Size, Value, sizes
from oarlock.graph.dtypes import int64
from oarlock.ops.scanning import Iteration


def _row(x: TensorExpr, at: Index) -> TensorExpr:
    return TensorExpr(x.shape[1:], x.at(at, *own_axes(x.shape[1:])), x.pitches[1:])


def _stack(like: Value, count: Size) -> TensorExpr:
    shape = (count, *like.shape)
    return laid_out(Storage(like.dtype, sizes.product(shape)), shape, range(len(shape)))


def _repeated(kernels: Sequence[Kernel], counter: Storage) -> set[Kernel]:
    """The kernels that depend on the counter, or write where those do. The others can run once, before."""
    varying, found = {counter}, set[Kernel]()
    while more := {kernel for kernel in kernels if not varying.isdisjoint(kernel.storages)} - found:
        found |= more
        varying.update(store.storage for kernel in more for store in kernel.stores)
    return found


def _moved(kernel: Kernel, homes: Mapping[Storage, Expr]) -> Kernel:
    """With those storages moved to their homes, so that a concatenation is made in its row of a stack."""
    if homes.keys().isdisjoint(kernel.storages):
        return kernel

    def place(storage: Storage, index: Index) -> tuple[Storage, Index]:
        home = homes.get(storage)
        return (home.data, combine([(home.index, 1), (index, 1)])) if home else (storage, index)

    rewrite: Rewrite = Rewrite(
        {}, lambda x: load(*place(x.data, rewrite.index(x.index))) if x.op == "load" else None
    )
    kernel = kernel.rewritten(rewrite)
    stores = [Store(*place(x.storage, x.index), x.value, x.accumulate, x.part, x.when) for x in kernel.stores]
    return kernel.changed(stores=stores)


def lower(
    builder: KernelBuilder,
    iteration: Iteration,
    operands: Sequence[TensorExpr],
    body: Callable[[list[TensorExpr]], list[TensorExpr]],
) -> list[TensorExpr]:
    """A state's stack has one more row, for its first value, so each iteration reads the row before."""
    count, outputs, end = iteration.length, iteration.graph.outputs, iteration.carried + iteration.sliced
    counter = Storage(int64, 1)
    done = load(counter, Index())
    builder.add((), (), Store(counter, Index(), const(0)), fresh=False)
    now = combine([(Index(extra=done), -1)], count - 1) if iteration.reverse else Index(extra=done)
    before, after = (combine([(now, 1)], shift) for shift in ((1, 0) if iteration.reverse else (0, 1)))
    states = [_stack(y, count + 1) for y in outputs[: iteration.carried]]
    for stack, first in zip(states, operands):
        builder.fill(_row(stack, Index(offset=count if iteration.reverse else 0)), first)

    start = len(builder.kernels)
    rows = [_row(x, before) for x in states] + [_row(x, now) for x in operands[iteration.carried : end]]
    results = body([*rows, *operands[end:]])
    builder.name = "stack"
    stacks: dict[Value, TensorExpr] = {}
    for y, stack, result in zip(outputs, states, results):
        builder.fill(_row(stack, after), result)
        shape = (count, *y.shape)
        position, *within = own_axes(shape)
        stacks[y] = TensorExpr(
            shape, stack.at(combine([(position, 1)], int(not iteration.reverse)), *within), stack.pitches
        )
    joined = {
        x.storage for kernel in _repeated(builder.kernels[start:], counter) for x in kernel.stores if x.part
    }
    homes: dict[Storage, Expr] = {}
    for y, result in zip(outputs, results):
        if y not in stacks:
            stacks[y] = _stack(y, count)
            if fills_storage(result, range(y.ndim)) and result.expr.data in joined - homes.keys():
                homes[result.expr.data] = stacks[y].at(now, *[Index()] * y.ndim)
            else:
                builder.fill(_row(stacks[y], now), result)

    made = [_moved(kernel, homes) for kernel in builder.kernels[start:]]
    loop = Loop(count, counter, [counter, *(x.expr.data for x in states)])
    repeated = _repeated(made, counter)
    for kernel in repeated:
        kernel.loop = loop
    builder.kernels[start:] = sorted(made, key=repeated.__contains__)
    advance = Store(counter, Index(), apply("add", done, const(1)))
    builder.kernels.append(Kernel("next iteration", (), (), [advance], fresh=False, loop=loop))
    return [stacks[y] for y in outputs]
