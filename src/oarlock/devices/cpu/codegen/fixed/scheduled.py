"""A fixed kernel as a step of a schedule, where the sizes that are known become constants."""

from __future__ import annotations

import itertools

from oarlock.devices.cpu.codegen.builder import Val
from oarlock.devices.cpu.codegen.evaluation import Context, Point
from oarlock.devices.cpu.codegen.fixed import attention
from oarlock.devices.cpu.codegen.fixed.frame import Memory
from oarlock.devices.cpu.ir.expressions import Expr
from oarlock.devices.cpu.ir.target import Target


class _Arguments:
    def __init__(self, context: Context, call: Expr) -> None:
        point = Point(context, {})
        places = [(x.data, x.index) for x in call.args if x.op == "load"]
        places += [(store.storage, store.index) for store in context.kernel.stores]
        self._addresses = (point.address(*place) for place in places)
        self._integers = (point.value(x) for x in call.args if x.op == "const")

    def arrays(self, *elements: str) -> list[Memory]:
        return [Memory(next(self._addresses), element) for element in elements]

    def integers(self, count: int) -> list[Val]:
        return list(itertools.islice(self._integers, count))


def emit(context: Context, call: Expr, task: Val, target: Target) -> None:
    attention.emit(context.b, _Arguments(context, call), task, call.data, target)
