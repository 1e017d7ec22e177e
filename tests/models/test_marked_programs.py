"""What export tools ask of a marked function, and `jit.save`'s choice of inputs and outputs."""

import copy

import pytest

from oarlock import paddle
from oarlock.formats import model_files
from oarlock.paddle import nn
from oarlock.paddle.static import InputSpec
from oarlock.paddle.utils import environments

SPECS = {name: InputSpec([None, 2]) for name in ("image", "shift", "unused")}
ONES = paddle.ones([1, 2])


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(2, 2)

    def forward(self, inputs):
        y, _ = self.linear(inputs["image"]), inputs["unused"]
        return y, y.exp() if y.sum() > 0 else y + inputs["shift"]


@pytest.fixture
def net():
    return paddle.jit.to_static(Net(), [SPECS])


def saved(net, folder, *spec, **configs):
    """The names of the inputs, and the number of outputs."""
    paddle.jit.save(net, folder / "model", *spec, **configs)
    predictor = paddle.inference.create_predictor(
        paddle.inference.Config(*model_files.paths_of(folder / "model"))
    )
    return predictor.get_input_names(), len(predictor.get_output_names())


def test_a_marked_function_has_a_program_that_is_traced_once(net):
    program = net.forward.main_program
    assert program is net.forward.concrete_program.main_program
    assert [(x.name, x.shape) for x in net.forward.inputs] == [(name, [-1, 2]) for name in SPECS]
    assert [op.name() for op in program.ops][:2] == ["pd_op.matmul", "pd_op.add"]
    assert "pd_op.if" in [op.name() for op in program.global_block().ops]
    assert {x.name for x in net.forward.concrete_program.parameters} == {x.name for x in net.parameters()}
    assert copy.deepcopy(net).forward.main_program is not program


def test_a_program_is_pruned_to_its_targets(net):
    program = net.forward.main_program
    pruned = program.clone()._prune(targets=net.forward.outputs[:1])
    assert [op.name() for op in pruned.ops] == ["pd_op.matmul", "pd_op.add"]
    assert [pruned.has_var(name) for name in SPECS] == [True, False, False]
    assert [program._prune(net.forward.outputs).has_var(name) for name in SPECS] == [True, True, False]
    assert len(program.ops) > 2


def test_inputs_are_named_after_their_keys_and_positions():
    function = paddle.jit.to_static(lambda pair, more: pair[0] + more["x"] + more["inner"]["x"])
    function([ONES, ONES], {"x": ONES, "inner": {"x": ONES}})
    assert [x.name for x in function.inputs] == ["pair_0", "pair_1", "x", "x_3"]
    program, _ = function.get_concrete_program(
        [InputSpec([5])], {"x": InputSpec([5], name="y"), "inner": {"x": 1}}
    )
    assert [(x.name, x.shape) for x in program.inputs] == [("pair_0", [5]), ("y", [5])]


def test_declared_inputs_that_are_left_out_stay_only_if_they_are_used(net, tmp_path):
    assert saved(net, tmp_path) == (["image", "shift", "unused"], 2)
    assert saved(net, tmp_path, [{}]) == (["image", "shift"], 2)
    assert saved(net, tmp_path, [{"unused": SPECS["unused"]}], output_spec=[0]) == (["image", "unused"], 1)
    assert saved(net, tmp_path, [{}], skip_prune_program=True) == (["image", "shift", "unused"], 2)


def test_outputs_and_inputs_can_be_chosen(net, tmp_path):
    chosen = {"output_spec": net.forward.outputs[:1], "input_names_after_prune": ["image"]}
    assert saved(net, tmp_path, **chosen) == (["image"], 1)
    assert paddle.allclose(paddle.jit.load(tmp_path / "model")(ONES), net.linear(ONES))
    with pytest.raises(ValueError, match="wrong about the input 'shift'"):
        saved(net, tmp_path, input_names_after_prune=["image"])
    for wrong in 2, ONES:
        with pytest.raises(ValueError, match="among the 2 outputs"):
            saved(net, tmp_path, output_spec=[wrong])


def test_a_guard_for_the_older_programs_changes_the_mode_and_not_the_format(net, tmp_path):
    with paddle.pir_utils.OldIrGuard(), pytest.warns(UserWarning, match="as .json"):
        assert not paddle.in_dynamic_mode()
        paddle.jit.save(net, tmp_path / "model")
    assert paddle.in_dynamic_mode() and paddle.get_flags("FLAGS_enable_pir_api")["FLAGS_enable_pir_api"]
    assert paddle.allclose(paddle.jit.load(tmp_path / "model")(ONES, ONES, ONES)[0], net.linear(ONES))


def test_rollback_unmarks_a_layer(net):
    plain = net.forward.rollback()
    assert net.forward is plain and not hasattr(plain, "main_program")


def test_statistics_that_no_output_reads_do_not_stop_an_export(tmp_path):
    norm, x = nn.BatchNorm1D(2, use_global_stats=False), paddle.to_tensor([[1.0, 2], [5, 3]])
    paddle.jit.save(norm, tmp_path / "model", [InputSpec([None, 2])])
    assert norm._mean.tolist() == [0, 0]
    assert paddle.allclose(paddle.jit.load(tmp_path / "model")(x), norm(x))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, norm, training: nn.functional.dropout(x, 0.5, training=training, mode="downscale_in_infer"),
        lambda x, norm, training: nn.functional.dropout(x, 0.5, training=training) if x.sum() > 0 else -x,
        lambda x, norm, training: nn.functional.batch_norm(x, norm._mean, norm._variance, training=training),
    ],
)
def test_an_export_has_the_evaluation_form_of_calls_that_ask_for_training(function, tmp_path):
    norm, x = nn.BatchNorm1D(2), paddle.to_tensor([[1.0, 2], [5, 3]])
    paddle.jit.save(lambda x: function(x, norm, True), tmp_path / "model", [InputSpec([None, 2])])
    assert paddle.allclose(paddle.jit.load(tmp_path / "model")(x), function(x, norm, False))


def test_a_typed_environment_variable(monkeypatch):
    monkeypatch.setenv("SOME_SWITCH", "ON")
    switch = environments.BooleanEnvironmentVariable("SOME_SWITCH", False)
    with environments.EnvironmentVariableGuard(switch, False):
        assert switch.get() is False
    assert switch.get() is True
    assert environments.IntegerEnvironmentVariable("SOME_COUNT", 3).get() == 3
    monkeypatch.setenv("SOME_SWITCH", "perhaps")
    with pytest.raises(ValueError, match="true or false"):
        switch.get()
