"""The direct tier's product of many rows and a matrix: the tiled template, with symbols for all sizes."""

from __future__ import annotations

from oarlock.devices.cpu.codegen.kernel import generate
from oarlock.devices.cpu.ir.dots import Dot
from oarlock.devices.cpu.ir.expressions import Expr, Storage, axis, cast, combine, dense, load
from oarlock.devices.cpu.ir.kernels import Kernel, Reading, Signature, Store, Tile
from oarlock.devices.cpu.ir.target import Target
from oarlock.devices.cpu.native import jit
from oarlock.devices.cpu.optimize.loops import plan_loops
from oarlock.graph import DType, SizeScope
from oarlock.graph.dtypes import float32, int32

_TYPICAL = 18, 1024, 1024, 1024  # rows, steps, columns and pitch; so few rows need not fill a tile


class ManyRows:
    """The frame holds the addresses of the rows, the matrix and the result.

    The rows are in the operand's dtype if there is a `dot`, and otherwise in float32.
    """

    def __init__(self, dtype: DType, by_rows: bool, dot: Dot | None, target: Target) -> None:
        scope, each = SizeScope(), dot.steps if dot else 1
        rows, steps, columns, pitch = map(scope.symbol, _TYPICAL)
        row, column, step = map(axis, range(3))
        x, y, out = frame = [Storage(type, 0) for type in (dtype if dot else float32, dtype, dtype)]
        down, across = (pitch, 1) if by_rows else (1, pitch)
        parts = [load(y, combine([(step, down * each), (column, across)], down * n)) for n in range(each)]
        a = load(x, combine([(row, steps * each), (step, each)]))
        b = Expr("word", int32, tuple(parts)) if dot else cast(parts[0], float32)
        store = Store(out, dense((rows, columns), (0, 1)), cast(Expr("product", float32, (a, b), dot), dtype))
        tile = Tile(1, 1, streamed=True, reading=Reading.BY_ROWS if by_rows else Reading.BY_COLUMNS)
        kernel = plan_loops(Kernel("", (rows, columns), (steps,), [store], tile), target, 1)
        signature = Signature(kernel)
        self.code = jit.load(signature.text, target, lambda: generate(kernel, signature, target))
        self._places = [word for storage in signature.storages for word in (frame.index(storage), 0)]
        self._sizes = scope.evaluator([kernel.tasks, *signature.dims])

    def launch(self, rows: int, steps: int, columns: int, pitch: int) -> list[int]:
        """The number of tasks, and then the arguments."""
        sizes = self._sizes(rows, steps, columns, pitch)
        assert sizes is not None, "no choice has rested on the typical sizes"
        return [sizes[0], *self._places, *sizes[1:]]
