"""How a GPU is found and opened. JAX's cards and the driver are mocked, except in the test of a real one."""

import importlib.metadata
import os
import types

import jax
import pytest

from oarlock import paddle
from oarlock.devices import AbsentError, registry
from oarlock.devices.xla import cudnn, driver
from oarlock.runtime.tensor import state


@pytest.fixture
def opened(tmp_path, monkeypatch):
    """Four cards. It gives the memory settings that JAX saw."""
    seen = {}

    def local_devices(backend):
        seen.update({name: value for name, value in os.environ.items() if "_CLIENT_" in name})
        visible = jax.config.read("jax_cuda_visible_devices").replace("all", "0,1,2,3").split(",")
        card = {"platform": "gpu", "device_kind": "Mock", "compute_capability": "8.6"}
        client = types.SimpleNamespace(platform_version="cuda")
        return [types.SimpleNamespace(local_hardware_id=int(n), client=client, **card) for n in visible]

    (tmp_path / "jax_plugins" / "xla_cuda13").mkdir(parents=True)
    (tmp_path / "jax_plugins" / "xla_cuda13" / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(jax, "local_devices", local_devices)
    monkeypatch.setattr(driver, "cards", lambda: [driver.Properties("Mock", 8, 6, 1 << 30, 4)] * 4)
    monkeypatch.setattr(registry, "_started", {("cpu", 0): registry.find("cpu")})
    for name in [name for name in os.environ if name.startswith(("XLA_", "OARLOCK_DEVICE"))]:
        monkeypatch.delenv(name)
    yield seen
    jax.config.update("jax_cuda_visible_devices", "all")


@pytest.mark.parametrize(
    ("given", "added"),
    [
        ({}, {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "XLA_CLIENT_MEM_FRACTION": "1.0"}),
        ({"XLA_PYTHON_CLIENT_MEM_FRACTION": ".5"}, {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}),
        ({"XLA_PYTHON_CLIENT_PREALLOCATE": "true"}, {}),
    ],
)
def test_memory_grows_on_demand_unless_the_user_says_otherwise(given, added, opened, monkeypatch):
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    assert str(registry.start_up()) == "gpu:0"
    assert opened == given | added and not added.keys() & os.environ.keys()


def test_a_rank_opens_only_its_own_card(opened, monkeypatch):
    monkeypatch.setenv("PADDLE_LOCAL_SIZE", "4")
    monkeypatch.setenv("FLAGS_selected_gpus", "2")
    assert str(card := registry.start_up()) == "gpu:2" and card.count() == 4
    assert [x.local_hardware_id for x in jax.local_devices("gpu")] == [2]
    with pytest.raises(AbsentError, match="gpu:0 is not open in this process, which has gpu:2"):
        registry.find("gpu", 0)


def test_a_rank_may_be_given_further_cards(opened, monkeypatch):
    monkeypatch.setenv("PADDLE_LOCAL_SIZE", "2")
    monkeypatch.setenv("JAX_CUDA_VISIBLE_DEVICES", "0,3")
    assert [str(registry.find("gpu", n)) for n in (0, 3)] == ["gpu:0", "gpu:3"]
    assert len(jax.local_devices("gpu")) == 2


def test_a_lone_process_has_every_card(opened):
    assert [registry.find("gpu", n)._card.local_hardware_id for n in (3, 0)] == [3, 0]


def test_a_jax_that_is_too_old_is_not_the_start_up_device(opened, monkeypatch):
    monkeypatch.setattr(importlib.metadata, "version", lambda name: "0.4.38")
    assert registry.start_up().name == "cpu" and not opened
    with pytest.raises(AbsentError, match=r"JAX 0.4.38 is older than 0.10.*--upgrade"):
        registry.find("gpu")


def test_the_versions_are_those_of_the_start_up_device(opened, monkeypatch):
    def versions():
        return paddle.version.cuda(), paddle.version.cudnn(), paddle.get_cudnn_version()

    monkeypatch.setattr(cudnn, "versions", lambda: (12060, 90501))
    monkeypatch.setattr(state, "start_up_device", registry.find("cpu"))
    assert versions() == ("False", "False", None)
    monkeypatch.setattr(state, "start_up_device", registry.start_up())
    assert versions() == ("12.6", "9.5.1", 90501)


@pytest.mark.gpu
@pytest.mark.skipif(not driver.cards(), reason="there is no NVIDIA card")
def test_a_real_card_is_the_start_up_device_and_is_left_nearly_empty(oarlock_command):
    script = """
        import paddle
        paddle.ones([1]).numpy()
        card = paddle.device.cuda.get_device_properties()
        assert paddle.get_device() == "gpu:0" and float(paddle.version.cuda()) >= 12
        assert (card.major, card.minor) == paddle.device.cuda.get_device_capability()
        assert paddle.device.cuda.memory_reserved() < card.total_memory / 50
    """
    done = oarlock_command("run", "a.py", files={"a.py": script}, OARLOCK_DEVICE="")
    assert done.returncode == 0, done.stderr
