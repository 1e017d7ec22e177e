import numpy as np
import pytest

from oarlock.conformance.running import in_tier
from oarlock.devices import InputInfo
from oarlock.devices.reference import Interpreter, is_primitive
from oarlock.graph import SizeScope, TensorType, build, inline, sizes
from oarlock.graph.dtypes import bool_, float32, int32
from oarlock.ops.autodiff import pull_back
from oarlock.ops.control import if_, print_, while_
from oarlock.ops.convolution import conv2d
from oarlock.ops.elementwise import add, detach, exp
from oarlock.ops.linear import dot, linear
from oarlock.ops.movement import concat, reshape, transpose
from oarlock.ops.normalization import softmax
from oarlock.passes.decomposition import decompose
from oarlock.passes.resizing import retype, split_sizes
from oarlock.passes.simplify import simplify
from oarlock.runtime.execute.plans import Plan
from oarlock.runtime.tensor import dispatch, state

FLAG, COUNT = TensorType(bool_, ()), TensorType(int32, ())
SLIDING = {"groups": 1, "strides": (2, 2), "dilations": (1, 1), "paddings": ((1, 1), (1, 1))}


def floats(*shape):
    return TensorType(float32, shape)


def names(graph):
    return [node.op.name for node in graph.nodes]


def planned(graph, *arrays):
    device = state.current_device()
    with in_tier("compiled"):
        plan = Plan(graph, [InputInfo()] * len(arrays), device)
        return [device.read(x).copy() for x in plan.run([device.write(np.asarray(x)) for x in arrays], ())]


def interpreted(graph, *arrays):
    return Interpreter(graph)(*map(np.asarray, arrays))


def optimized(graph, *arrays):
    return interpreted(simplify(decompose(graph, is_primitive)), *arrays)


runners = pytest.mark.parametrize("run", [interpreted, optimized, planned])


def test_a_graph_prints_one_call_a_line_and_drops_unused_ones():
    def function(x, weight):
        exp(x)
        return softmax(linear(x, weight, None), axis=1)

    assert str(build(function, [floats(SizeScope().symbol(), 3), floats(3, 2)])).splitlines() == [
        "graph(v0: float32[s0, 3], v1: float32[3, 2]):",
        "  v2: float32[s0, 2] = linear(v0, v1, None)",
        "  v3: float32[s0, 2] = softmax(v2, axis=1)",
        "  return v3",
    ]


def test_an_error_names_the_operator_and_its_operands():
    with pytest.raises(ValueError) as error:
        build(dot, [floats(8, 3), floats(4, 5)])
    assert str(error.value) == "matmul: inner sizes differ: x is float32[8, 3], y is float32[4, 5]"


def test_an_error_inside_a_composite_names_the_outer_call():
    with pytest.raises(ValueError) as error:
        build(linear, [floats(8, 3), floats(4, 5), None])
    assert str(error.value) == "linear: inner sizes differ: x is float32[8, 3], weight is float32[4, 5]"


def test_type_rules_take_unknown_sizes():
    scope = SizeScope()
    batch, height = scope.symbol(), scope.symbol()

    def function(x, weight):
        return conv2d(concat(x, x, axis=0), weight, **SLIDING)

    (y,) = build(function, [floats(batch, 3, height, 9), floats(4, 3, 3, 3)]).outputs
    assert list(y.shape) == [-1, 4, -1, 5]
    assert scope.evaluator(y.shape)(5, 14) == [10, 4, 7, 5]


def test_graphs_that_differ_in_sizes_alone_share_a_structure():
    def flattened(rows):
        return build(lambda x: exp(reshape(x, shape=(rows * 3,))), [floats(rows, 3)])

    structure, found = split_sizes(flattened(2), ())
    assert found == (2, 3, 6)
    assert split_sizes(flattened(5), ()) == (structure, (5, 3, 15))
    assert split_sizes(flattened(1), ())[0] != structure
    assert str(retype(flattened(2), (5, 3, 15))) == str(flattened(5))


def test_resizing_guards_what_the_type_rules_assumed():
    scope = SizeScope()
    symbols = [scope.symbol(size) for size in (2, 3, 3, 4)]
    (y,) = retype(build(dot, [floats(2, 3), floats(3, 4)]), symbols).outputs
    assert scope.evaluator(y.shape)(7, 5, 5, 9) == [7, 9]
    assert scope.evaluator(y.shape)(7, 5, 6, 9) is None


def test_a_filter_size_that_changes_is_pinned_by_a_guard():
    scope = SizeScope()
    side = scope.symbol(3)
    graph = build(lambda x, w: conv2d(x, w, **SLIDING), [floats(1, 1, 9, 9), floats(1, 1, side, side)])
    evaluate = scope.evaluator(graph.outputs[0].shape)
    assert evaluate(3) == [1, 1, 5, 5]
    assert evaluate(5) is None


def test_an_unknown_filter_size_is_refused():
    with pytest.raises(sizes.UnknownSizeError):
        build(
            lambda x, w: conv2d(x, w, **SLIDING), [floats(1, 1, 9, 9), floats(1, 1, SizeScope().symbol(), 3)]
        )


def test_opening_stops_at_what_is_claimed():
    graph = build(lambda x, w: softmax(linear(x, w, None), axis=1), [floats(2, 3), floats(3, 4)])
    opened = decompose(graph, lambda node: is_primitive(node) or node.op is softmax)
    assert names(opened) == ["matmul", "softmax"]


def test_simplifying_merges_equal_and_idle_steps():
    def function(x):
        turned = transpose(transpose(x, perm=(1, 2, 0)), perm=(2, 0, 1))
        return exp(reshape(reshape(turned, shape=(24,)), shape=(2, 3, 4))) + exp(x)

    assert names(simplify(build(function, [floats(2, 3, 4)]))) == ["exp", "add"]


def test_simplifying_composes_transposes_in_the_right_order():
    graph = build(lambda x: transpose(transpose(x, perm=(1, 0, 2)), perm=(0, 2, 1)), [floats(2, 3, 4)])
    x = np.arange(24, dtype="float32").reshape(2, 3, 4)
    assert names(simplify(graph)) == ["transpose"]
    np.testing.assert_array_equal(optimized(graph, x)[0], x.transpose(1, 0, 2).transpose(0, 2, 1))


@runners
def test_constants_that_differ_in_the_sign_of_zero_stay_apart(run):
    graph = build(lambda x: [x / 0.0, x / -0.0], [floats()])
    assert run(graph, np.float32(1)) == [np.inf, -np.inf]


def test_no_gradient_passes_detach():
    def function(x):
        nodes, copies = inline(product, [x])
        return pull_back(nodes, [(copies[product.outputs[0]], x / x)], [x])

    product = build(lambda x: x * detach(x), [floats()])
    assert interpreted(build(function, [floats()]), np.float32(3)) == [3]


def test_long_graphs_need_no_recursion():
    def function(x):
        for _ in range(5000):
            x = x + 1
        return x

    assert optimized(build(function, [floats()]), np.float32(0)) == [5000]


@runners
def test_a_branch_inside_a_loop(run):
    def step(left, x):
        then, otherwise = build(lambda x: x * 2, [x.type]), build(lambda x: x + 1, [x.type])
        return left - 1, if_(left > 2, x, then=then, otherwise=otherwise)

    types = [COUNT, floats(2)]
    condition, body = build(lambda left, x: left > 0, types), build(step, types)
    graph = build(lambda left, x: -while_.results(left, x * 3, condition=condition, body=body)[1], types)
    for turns, wanted in [(0, [-3, -6]), (1, [-4, -7]), (4, [-14, -26])]:
        assert run(graph, np.int32(turns), np.float32([1, 2]))[0].tolist() == wanted


def noted(x, message):
    print_.results(x, message=message, limit=-1, turns=None)
    return x


@runners
def test_effects_are_neither_dropped_merged_nor_reordered(run, capsys):
    def function(x):
        late = x * 10
        noted(x, "first"), noted(x, "first"), noted(x + 1, "inner"), noted(late, "last")
        return late

    assert run(build(function, [COUNT]), np.int32(2)) == [20]
    assert capsys.readouterr().out.splitlines() == ["first 2", "first 2", "inner 3", "last 20"]


@runners
def test_effects_in_an_unused_region_still_happen(run, capsys):
    then, otherwise = (build(lambda x, text=text: noted(x, text), [COUNT]) for text in ("then", "otherwise"))

    def function(flag, x):
        for choice in (flag, flag, ~flag):
            if_(choice, x, then=then, otherwise=otherwise)
        return noted(x, "after")

    run(build(function, [FLAG, COUNT]), True, np.int32(1))
    assert capsys.readouterr().out.splitlines() == ["then 1", "then 1", "otherwise 1", "after 1"]


def test_recorded_effects_run_once_and_in_order(capsys):
    x = dispatch.from_array(np.array(1, "int32"))
    for turn in range(3):
        dispatch.apply(print_, [x], {"message": f"turn {turn}", "limit": -1, "turns": None})
        (x,) = dispatch.apply(add, [x, x], {})
    state.synchronize()
    state.synchronize()
    assert capsys.readouterr().out.splitlines() == ["turn 0 1", "turn 1 2", "turn 2 4"]
