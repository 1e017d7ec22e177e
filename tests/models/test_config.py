import warnings

import numpy as np
import pytest

from oarlock import paddle
from oarlock.paddle import inference, nn
from oarlock.paddle.inference import Config, PrecisionType, _notices
from oarlock.paddle.static import InputSpec


@pytest.fixture(autouse=True)
def told(monkeypatch):
    """What this test has been warned of, however often."""
    monkeypatch.setattr(_notices, "_told", set())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield caught


@pytest.fixture
def config(tmp_path):
    paddle.seed(0)
    paddle.jit.save(nn.Linear(3, 2), tmp_path / "model", [InputSpec([None, None, 3], name="x")])
    return Config(tmp_path)


def run(predictor, *sizes):
    return predictor.run([paddle.ones([*sizes, 3])])[0]


@pytest.mark.parametrize(
    "call",
    [
        "enable_tensorrt_engine(workspace_size=1 << 30, precision_mode=Config.Precision.Half)",
        "set_trt_dynamic_shape_info({'x': [1]}, {'x': [9]}, {'x': [4]})",
        "enable_openvino_engine(Config.Float32)",
        "enable_onnxruntime()",
        "enable_low_precision_io()",
        "enable_profile()",
        "switch_ir_optim(False)",
        "set_optimization_level(opt_level=0)",
        "enable_custom_passes(['mine'])",
        "enable_save_optim_model(True)",
        "enable_use_gpu(100, 99)",
        "enable_xpu(10 << 20)",
        "enable_ipu(ipu_batches_per_step=4)",
        "enable_custom_device('reference', 0, Config.Half)",
        "pass_builder().append_pass('mine')",
    ],
)
def test_a_switch_that_is_not_met_says_so_once_at_the_callers_line(call, told):
    for config in Config(), Config():
        eval(compile(f"config.{call}", "deploy.py", "eval"), {"config": config, "Config": Config})
    (warning,), name = told, call.removeprefix("pass_builder().").partition("(")[0]
    assert str(warning.message).startswith(name) and "has no effect: " in str(warning.message)
    assert warning.filename == "deploy.py"
    assert name in config.summary() and "no effect: " in config.summary()


def test_usual_settings_for_a_cpu_are_quiet_and_accounted_for(config, told):
    plain = run(inference.create_predictor(config), 2, 2)
    calls = {
        "enable_mkldnn": (), "set_mkldnn_cache_capacity": (10,), "enable_new_ir": (True,),
        "enable_new_executor": (), "set_optimization_level": (3,), "enable_memory_optim": (),
        "disable_glog_info": (), "delete_pass": ("any",), "switch_use_feed_fetch_ops": (False,),
        "switch_ir_optim": (True,), "enable_low_precision_io": (False,), "disable_mkldnn_fc_passes": (),
    }  # fmt: skip
    for name, arguments in calls.items():
        getattr(config, name)(*arguments)
        assert f"{name}: not needed: " in config.summary()
    config.disable_gpu()
    np.testing.assert_allclose(run(inference.create_predictor(config), 2, 2), plain, 1e-6)
    assert told == []


def test_questions_give_what_was_set_but_claim_no_engine():
    config = Config()
    twin = Config(config)
    config.disable_onednn()
    config.switch_ir_optim(False)
    config.set_cpu_math_library_num_threads(10)
    config.enable_tensorrt_engine(precision_mode=PrecisionType.Half)
    config.enable_use_gpu(300, 99)
    questions = "mkldnn_enabled ir_optim cpu_math_library_num_threads gpu_device_id memory_pool_init_size_mb"
    assert [getattr(config, name)() for name in questions.split()] == [False, False, 10, 99, 300]
    assert [getattr(twin, name)() for name in questions.split()] == [True, True, 1, 0, 100]
    assert not config.tensorrt_engine_enabled() and not config.use_gpu()
    assert config.tensorrt_precision_mode() is Config.Float32


def test_the_xpus_card_may_be_chosen_first(config, told):
    card = inference.XpuConfig()
    card.device_id = 1
    config.set_xpu_config(card)
    config.enable_xpu()
    assert run(inference.create_predictor(config), 1, 1).place == paddle.XPUPlace(1)
    assert (config.use_xpu(), config.xpu_config(), told) == (True, card, [])
    card.l3_size = 1 << 20
    config.set_xpu_config(card)
    assert ["set_xpu_config's tuning" in str(warning.message) for warning in told] == [True]


def test_a_model_runs_on_the_ipu_simulator(config):
    plain = run(inference.create_predictor(config), 2, 4)
    config.enable_ipu()
    found = run(inference.create_predictor(config), 2, 4)
    assert found.place == paddle.IPUPlace()
    np.testing.assert_allclose(found.numpy(), plain.numpy(), 1e-5)


def test_shape_ranges_are_collected_from_a_predictor_and_its_clones(config, tmp_path):
    config.collect_shape_range_info(path := tmp_path / "shapes.pbtxt")
    predictor = inference.create_predictor(config)
    for sizes in (1, 9), (4, 5):
        run(predictor, *sizes)
    run(predictor.clone(), 4, 5)

    def entry(name, last):
        sizes = {"min": (1, 5, last), "max": (4, 9, last), "opt": (4, 5, last)}
        lines = "".join(f"  {kind}_shape: {n}\n" for kind, shape in sizes.items() for n in shape)
        return f'shape_range_info {{\n  name: "{name}"\n{lines}}}\n'

    assert path.read_text() == entry("fetch_name_0", 2) + entry("x", 3)
