import pytest

from oarlock import paddle
from oarlock.runtime.execute import fallback
from oarlock.runtime.tensor import state

NO_GPU = pytest.mark.skipif(paddle.device.cuda.device_count() == 0, reason="there is no GPU")


@pytest.fixture(autouse=True)
def _fresh(monkeypatch):
    monkeypatch.setattr(fallback, "_warned", set())
    before = state.current_device()
    yield
    state.set_device(before)


@pytest.fixture(params=["xla", pytest.param("gpu", marks=[pytest.mark.gpu, NO_GPU])])
def card(request, no_fallback):
    """The XLA back end: on JAX's default platform, and on a GPU if there is one."""
    with paddle.device.device_guard(request.param):
        yield state.current_device()
