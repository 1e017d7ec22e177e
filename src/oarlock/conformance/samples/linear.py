"""Samples of matrix products."""

from oarlock.conformance.operands import SPOILED, Operand, tensor
from oarlock.conformance.records import Case, case, record
from oarlock.graph.dtypes import int8
from oarlock.ops import linear as ops


def _product(x: Operand, y: Operand, transpose_x: bool = False, transpose_y: bool = False) -> Case:
    return case(x, y, transpose_x=transpose_x, transpose_y=transpose_y)


record(
    ops.matmul,
    _product(tensor(7, 19), tensor(19, 37)),
    _product(tensor(19, 15), tensor(19, 67), transpose_x=True),
    _product(tensor(15, 19), tensor(33, 19), transpose_y=True),
    _product(tensor(2, 9, 5), tensor(2, 17, 9), True, True),
    _product(tensor(12, 32), tensor(32, 64)),  # whole tiles
    _product(tensor(67, 131), tensor(131, 133)),
    _product(tensor(1, 70), tensor(70, 131)),  # one row
    _product(tensor(37, 70), tensor(70, 1)),
    _product(tensor(9, 1), tensor(1, 70)),
    _product(tensor(3, 2053), tensor(2053, 18)),  # a long inner size
    _product(tensor(2, 3, 5, 7), tensor(7, 18)),
    _product(tensor(5, 7), tensor(3, 7, 18)),
    _product(tensor(2, 1, 5, 7), tensor(3, 7, 4)),
    _product(tensor(0, 3), tensor(3, 4)),
    _product(tensor(2, 0), tensor(0, 3)),
    _product(tensor(0, 2, 3), tensor(0, 3, 4)),
    _product(tensor(7, 19, domain=SPOILED), tensor(19, 37)),
    invalid=[
        _product(tensor(8, 3), tensor(4, 5)),
        _product(tensor(3), tensor(3, 2)),
        _product(tensor(2, 2, 3), tensor(3, 3, 2)),
        _product(tensor(2, 3), tensor(3, 2, dtype=int8)),
    ],
    slack=3,
)
record(
    ops.linear,
    case(tensor(7, 19), tensor(19, 37), tensor(37)),
    case(tensor(2, 5, 33), tensor(33, 10), None),
    case(tensor(70), tensor(70, 67), tensor(67)),
    case(tensor(0, 3), tensor(3, 4), tensor(4)),
    case(tensor(2, 0), tensor(0, 4), tensor(4)),
    expected=lambda x, weight, bias: x @ weight + (0 if bias is None else bias),
    invalid=[case(tensor(2, 3), tensor(4, 5), None), case(tensor(2, 3), tensor(3, 5), tensor(4))],
    slack=3,
)
