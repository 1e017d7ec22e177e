"""Reading and writing options."""

from pathlib import Path

import pytest

from oarlock import paddle
from oarlock.paddle import nn, static
from oarlock.paddle._ipu._manual import manual
from oarlock.paddle._ipu._options import OPTIONS


@pytest.fixture
def strategy():
    paddle.enable_static()
    return static.IpuStrategy()


def test_the_manual_is_the_table():
    assert (Path(__file__).parents[2] / "docs" / "ipu-options.md").read_text("utf-8") == manual() + "\n"


def test_every_readable_option_starts_at_its_default(strategy):
    names = strategy._ipu_strategy.get_all_option_names()
    found = {name: strategy._ipu_strategy.get_option(name) for name in names}
    assert "compilation_progress_logger" not in found and found[names[-1]]["type"] == "map"
    assert found["loss_scaling"] == {
        "name": "loss_scaling",
        "type": "double",
        "value": 1,
        "value_s": "1.000000",
    }
    for name, option in found.items():
        default = OPTIONS[name].default
        assert option["value"] == (
            list(default) if option["type"] == "vector" else pytest.approx(default, abs=1e-6)
        )


@pytest.mark.parametrize(
    ("options", "error", "problem"),
    [
        (
            {"batch_per_step": 2},
            ValueError,
            "Cannot find option: batch_per_step, type: uint64.*'batches_per_step'",
        ),
        ({"loss_scaling": 1}, ValueError, "Cannot find option: loss_scaling, type: uint64. It takes double"),
        ({"num_ipus": True}, ValueError, "type: bool"),
        ({"custom_ops": ["a"]}, ValueError, "takes nothing"),
        ({"num_ipus": None}, ValueError, "Invalid IpuStrategy option value type"),
        ({"num_ipus": -1}, ValueError, "out of range"),
        ({"virtual_graph_mode": 4}, ValueError, "out of range"),
        ({"partials_type_matmuls": "quarter"}, ValueError, "'half', 'float'"),
        ({"dot_checks": ["Fwd0", "Later"]}, ValueError, "Unknown dot check: 'Later'"),
        ({"location_weight": {"on_ship": 1}}, ValueError, "'on_ship'"),
        ({"engine_options": {"a": 1.5}}, NotImplementedError, "float"),
    ],
)
def test_a_bad_value_is_refused_and_not_kept(strategy, options, error, problem):
    before = dict(strategy._ipu_strategy.held)
    with pytest.raises(error, match=problem):
        strategy.set_options(options)
    assert strategy._ipu_strategy.held == before


def test_collections_grow_and_views_follow(strategy):
    strategy.set_options(
        {"dot_checks": ["Fwd1", "Bwd0"], "engine_options": {"a": 1}, "enable_half_partial": True}
    )
    strategy.set_options({"dot_checks": {"Fwd1", "Final"}, "engine_options": {"a": 2, 3: "b"}})
    strategy.set_graph_config(num_ipus=2, enable_manual_shard=True)
    names = (
        "dot_checks",
        "engine_options",
        "partials_type_matmuls",
        "convolution_options",
        "virtual_graph_mode",
    )
    assert [*map(strategy.get_option, names)] == [
        ["Bwd0", "Final", "Fwd1"], {"a": "1", "3": "b"}, "half", {"partialsType": "half"}, 1,
    ]  # fmt: skip
    assert static.IpuStrategy().get_option("engine_options") == {}
    with pytest.raises(ValueError, match=r"Cannot find option name: num_ipu. Did you mean 'num_ipus'"):
        strategy.get_option("num_ipu")


def test_the_configuring_methods_check_their_arguments(strategy):
    with pytest.raises(RuntimeError, match="Only if num_ipus > 1"):
        strategy.set_graph_config(enable_manual_shard=True)
    with pytest.raises(RuntimeError, match="Only if enable_manual_shard=True"):
        strategy.set_pipelining_config(True)
    with pytest.raises(RuntimeError, match="eager mode"):
        strategy.set_optimizer(paddle.optimizer.SGD())


def test_shard_guards_label_calls(strategy):
    with static.program_guard(program := static.Program(), static.Program()):
        x = static.data("x", [1, 2]) + 1
        with static.ipu_shard_guard(index=1, stage=2):
            with static.ipu_shard_guard(stage=3):
                x = x * 2
            x = x.exp()
        x = static.set_ipu_shard(nn.Linear(2, 2), index=4)(x)
        static.set_ipu_shard(paddle.tanh, 5, 6)(x).abs()
    found = [
        tuple(op.desc.attr(name) if op.desc.has_attr(name) else None for name in ("ipu_index", "ipu_stage"))
        for op in program.global_block().ops
    ]
    assert found == [(None, None), (None, 3), (1, 2), (4, None), (4, None), (5, 6), (None, None)]
    with pytest.raises(TypeError):
        static.set_ipu_shard("layer")
