"""What Paddle's own tests, and programs of their age, do with programs, scopes and tensors."""

import numpy as np
import pytest

from oarlock import paddle
from oarlock.conformance.harness import op, op_test, testsuite
from oarlock.formats import messages
from oarlock.paddle import base, static

X = np.float32([[1, -2, 3], [0.5, 4, -1]])


@pytest.fixture
def program(executor):
    return static.default_main_program()


def run(fetches, **feed):
    return static.Executor().run(feed=feed, fetch_list=fetches)


def test_an_input_may_ask_for_gradients_after_its_use(program):
    x = static.data("x", [2, 3])
    y = x**3 + x.detach() * 10
    x.stop_gradient = False
    (slope,) = static.gradients(y, x)
    found = run([slope, *static.gradients(slope, x)], x=X)
    np.testing.assert_allclose(found, [3 * X**2, 6 * X], 1e-6)


def test_a_cloned_program_has_gradients_of_its_own(program):
    x = static.data("x", [2, 3])
    y, calls = x.sin(), len(program.ops)
    twin, pairs = base.libpaddle.pir.clone_program(program)
    own = paddle.autograd.backward_utils.ValueDict(dict(zip(*pairs)))
    with static.program_guard(twin):
        np.testing.assert_allclose(run(static.gradients(own[y], own[x]), x=X)[0], np.cos(X), 1e-6)
    assert len(program.ops) == calls and own[x].get_defining_op().attrs()["name"] == "x"
    assert program.var("x").is_same(x) and not y.is_same(x)


def test_a_legacy_operator_writes_to_a_variable(program):
    x, out = static.data("x", [2, 3]), program.create_var("out")
    program.append_op("scale", {"X": "x"}, {"Out": out}, {"scale": base.framework.wrap_as_scalar(2)})
    changed, named = static.setitem(x, 0, 7), paddle.add(x, out, name="thrice")
    found = run(["out", changed, x, "thrice.tmp_0"], x=X)
    np.testing.assert_array_equal(found, [2 * X, [[7, 7, 7], X[1]], X, 3 * X])
    assert named.name == "thrice.tmp_0"


def test_a_computed_tensor_becomes_a_saved_models_input(program, tmp_path):
    x = paddle.randn([2, 3])
    static.save_inference_model(tmp_path / "model", [x], [x * 2], executor := static.Executor())
    loaded, (name,), outputs = static.load_inference_model(tmp_path / "model", executor)
    np.testing.assert_array_equal(executor.run(loaded, {name: X}, outputs)[0], 2 * X)


def test_a_parameter_may_be_fed_and_an_array_fetched(program):
    weight = program.create_parameter([2, 3], "float32", "weight")
    ((found,),) = run([paddle.tensor.array_write(weight + 1, 0)], weight=X)
    np.testing.assert_array_equal(found, X + 1)


def test_a_parameters_memory_follows_what_is_set(program):
    weight, helpers = program.create_parameter([2, 3], "float32"), paddle.framework.io_utils
    static.Executor().run(static.default_startup_program())
    memory = helpers.get_value(weight)
    helpers.set_value(weight, X)
    np.testing.assert_array_equal(memory, X)


def test_each_listed_tensor_keeps_its_place_among_the_gradients(program):
    unused, weight = (program.create_parameter([2, 3], "float32") for _ in range(2))
    pairs = static.append_backward((weight * 3).sum(), [unused, weight])
    assert pairs[0] == (unused, None) and isinstance(weight, paddle.pir.Value)
    assert run([pairs[1][1]], **{weight.name: X})[0].tolist() == [[3] * 3] * 2


def test_an_assertion_is_judged_in_each_run(program, capfd):
    x = static.data("x", [2, 3])
    static.nn.control_flow.Assert(x.min() > 0, [x.min()])
    assert run([], x=X**2) == [] and not capfd.readouterr().out
    with pytest.raises(ValueError, match="the condition is false"):
        run([], x=X)
    assert "-2" in capfd.readouterr().out


def test_the_older_loaders_give_feeds(program):
    x = static.data("x", [None, 3])
    loader = base.io.DataLoader.from_generator([x], 2).set_sample_generator(lambda: zip([*X, *X, X[0]]), 2)
    feeds = [*loader, base.DataFeeder([x], paddle.CPUPlace()).feed(zip(X.tolist()))]
    np.testing.assert_array_equal(
        [static.Executor().run(feed=one, fetch_list=x)[0] for one in feeds], [X] * 3
    )


def test_an_operator_adds_up_selected_rows():
    scope = static.Scope()
    given, out = scope.var("x").get_selected_rows(), scope.var("out").get_selected_rows()
    given.set_rows([4, 1, 4])
    given.get_tensor().set(X.T)
    op.Operator("scale", X="x", Out="out", scale=2.0).run(scope, paddle.CPUPlace())
    assert out.rows() == [1, 4] and np.array(out.get_tensor()).tolist() == [[-4, 8], [8, -1]]


def test_the_numeric_gradient_is_that_of_the_mean():
    square = testsuite.create_op(static.Scope(), "square", {"X": X}, {"Out": X}, {})
    found = op_test.get_numeric_gradient(paddle.CPUPlace(), None, square, {"X": X}, "X", ["Out"])
    np.testing.assert_allclose(found, X / 3, 1e-6)


def test_a_result_of_another_dtype_is_noticed():
    op_test.check_out_dtype(paddle.abs, [([2],)], ["float64", "int32"])
    with pytest.raises(ValueError, match="gives float32 for int32"):
        op_test.check_out_dtype(paddle.sin, [([2],)], ["int32"])


def test_messages_under_paddles_names_are_those_of_a_file():
    pb2 = base.proto.framework_pb2
    scale = {
        "type": "scale",
        "attrs": [{"name": "bias", "type": pb2.SCALAR, "scalar": op.make_scalar_proto(3)}],
    }
    read = messages.Program.FromString(pb2.ProgramDesc(blocks=[{"ops": [scale]}]).SerializeToString())
    (operation,) = read.blocks[0].operations
    assert (operation.kind, operation.attributes[0].scalar.long) == ("scale", 3)
    proto = base.framework.OpProtoHolder.instance().get_op_proto("sum")
    assert [(x.name, x.duplicable) for x in proto.inputs] == [("X", True)]


def test_a_dense_tensor_has_elements_and_sequences():
    tensor = base.create_lod_tensor([[1, 2], [3]], [[2, 1]], paddle.CPUPlace())
    assert (tensor.lod(), np.array(tensor).tolist()) == ([[0, 2, 3]], [[1], [2], [3]])
    tensor._set_dims([2])
    tensor._alloc_float(paddle.CPUPlace())
    tensor._set_float_element(1, 2.5)
    assert np.array(tensor).tolist() == [0, 2.5]


def test_a_helper_makes_a_variable_that_an_operator_replaces(executor):
    helper = paddle.base.layer_helper.LayerHelper("doubling")
    x = helper.create_variable(shape=[2], dtype="float32")
    helper.append_op("scale", {"X": x}, {"Out": x}, {"scale": 2.0})
    assert executor.run(feed={x.name: np.float32([1, 2])}, fetch_list=[x.name])[0].tolist() == [2, 4]


def test_a_loaded_layer_describes_its_inputs_and_outputs(tmp_path):
    spec = static.InputSpec([None, 2], name="x")
    paddle.jit.save(paddle.nn.Linear(2, 3), tmp_path / "m", [spec])
    loaded = paddle.jit.load(tmp_path / "m")
    assert loaded._input_spec() == [spec] and [x.shape for x in loaded._output_spec()] == [(-1, 3)]
