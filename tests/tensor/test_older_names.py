"""What projects import from `base`, `utils` and `device`, where the real Paddle on a CPU is no guide."""

import inspect

import pytest

from oarlock import paddle
from oarlock.paddle.common_ops_import import LayerHelper, check_variable_and_dtype


def through_a_helper(x, y):
    helper = LayerHelper("matmul_v2", **locals())
    out = helper.create_variable_for_type_inference(helper.input_dtype("x"))
    helper.append_op("matmul_v2", inputs={"X": x, "Y": [y]}, outputs={"Out": out}, attrs={"trans_y": True})
    assert isinstance(out, paddle.pir.Value) == paddle.nn.layer.layers.in_declarative_mode()
    return out


def test_a_layer_helper_calls_legacy_operators_eagerly_and_in_an_export(tmp_path):
    x = paddle.to_tensor([[1.0, 2.0]], stop_gradient=False)
    assert paddle.grad(through_a_helper(x, x), x)[0].tolist() == [[2, 4]]
    paddle.jit.save(through_a_helper, tmp_path / "model", [paddle.static.InputSpec([None, 2])] * 2)
    assert paddle.jit.load(tmp_path / "model")(x, x).tolist() == [[5]]


def test_a_cleared_tensor_says_so_and_can_be_set_again():
    weight = paddle.nn.Linear(1, 2).weight
    weight._clear_data()
    with pytest.raises(RuntimeError, match="cleared"):
        weight * 2
    weight.set_value(paddle.ones([1, 2]))
    assert (weight * 2).tolist() == [[2, 2]] and not weight.stop_gradient


def test_the_generator_goes_back_to_a_state():
    generator = paddle.base.core.default_cpu_generator().manual_seed(7)
    state, first = generator.get_state(), paddle.rand([3]).tolist()
    generator.set_state(state)
    assert paddle.rand([3]).tolist() == first != paddle.rand([3]).tolist()
    assert generator.initial_seed() == 7


def test_an_event_waits_for_the_work_before_it():
    start, end = paddle.device.current_stream().record_event(), paddle.device.Event(enable_timing=True)
    with paddle.device.stream_guard(paddle.device.Stream()):
        y = paddle.ones([2]).exp()
    end.record()
    assert y._cell.value.pending is None
    assert start.elapsed_time(end) == -end.elapsed_time(start) > 0


def test_argument_checks_name_the_cause():
    with pytest.raises(TypeError, match=r"mine: x must be one of \['int32'\], not float32"):
        check_variable_and_dtype(paddle.ones([1]), "x", ["int32"], "mine")


def test_run_check_reports_the_device(capsys):
    paddle.utils.run_check()
    assert capsys.readouterr().out == "Oarlock works on cpu.\n"


def test_a_deprecated_function_warns_or_raises():
    with pytest.warns(DeprecationWarning, match="since 2.0: slow. Use new"):
        assert paddle.utils.deprecated("new", "2.0", "slow", level=1)(abs)(-1) == 1
    with pytest.raises(RuntimeError, match="abs is deprecated"):
        paddle.utils.deprecated(level=2)(abs)(-1)


def test_older_members_see_the_gradient_and_the_memory():
    x = paddle.ones([2, 3])
    x._copy_gradient_from(x * 2)
    paddle._legacy_C_ops.scale_(x.grad, "scale", 0.25)
    assert x._grad_value()._get_float_element(4) == 0.5
    assert x._is_shared_buffer_with(x.T) and not x._is_shared_buffer_with(x.clone())
    assert paddle.nn.quant.subtract()(x.__div__(4), x).numpy(False).tolist() == [[-0.75] * 3] * 2


def test_an_older_initialiser_with_a_seed_repeats():
    first, second, other = (
        paddle.create_parameter([9], "float32", attr=paddle.nn.initializer.UniformInitializer(2, 3, seed))
        for seed in (5, 5, 0)
    )
    assert first.tolist() == second.tolist() != other.tolist() and 2 <= first.min() <= first.max() <= 3


def test_the_logger_writes_into_a_folder(tmp_path):
    logger = paddle.hapi.logger.setup_logger(str(tmp_path), name=tmp_path.name)
    logger.info("step 7")
    logger.handlers.pop().close()
    assert (tmp_path / "log.txt").read_text().endswith("step 7\n")


def test_a_parameter_is_made_from_its_shape():
    weight = paddle.base.framework.EagerParamBase(shape=[1, 2], dtype="float64")
    assert (weight.tolist(), weight.dtype, weight.trainable) == ([[0, 0]], paddle.float64, True)
    with pytest.raises(ValueError, match="must not be negative"):
        paddle.optimizer.RAdam(-1, parameters=[weight])


def test_a_function_without_gradients_keeps_its_arguments():
    assert inspect.getfullargspec(paddle.no_grad()(lambda x, y=1: x)).args == ["x", "y"]
