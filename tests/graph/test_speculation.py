"""Slight branches become choices, and all others stay branches."""

import numpy as np
import pytest

from oarlock.devices.reference import Interpreter
from oarlock.graph import TensorType, build, dtypes
from oarlock.ops import elementwise, indexing
from oarlock.ops.control import if_
from oarlock.passes.speculation import speculate

FLAG = TensorType(dtypes.bool_, (1,))


def branching(then, type):
    sides = {"then": build(lambda x: [then(x), x], [type]), "otherwise": build(lambda x: [x, x - 1], [type])}
    return build(lambda flag, x: if_.results(flag, x, **sides), [FLAG, type])


@pytest.mark.parametrize("flag", [True, False])
def test_the_side_that_is_not_taken_leaves_no_trace(flag):
    graph = branching(elementwise.log, TensorType(dtypes.float32, (3,)))
    flat, arrays = speculate(graph), [np.array([flag]), np.array([-1, 0, 2], "float32")]
    assert if_ not in [node.op for node in flat.nodes]
    np.testing.assert_array_equal(Interpreter(flat)(*arrays), Interpreter(graph)(*arrays))


@pytest.mark.parametrize(
    ("then", "type"),
    [
        (elementwise.log, TensorType(dtypes.float32, (4000,))),
        (indexing.checked_divisor, TensorType(dtypes.int64, (3,))),
    ],
    ids=["large", "fallible"],
)
def test_a_branch_that_is_costly_or_can_fail_stays(then, type):
    assert [node.op for node in speculate(branching(then, type)).nodes] == [if_]
