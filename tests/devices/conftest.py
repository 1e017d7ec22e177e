import pytest

from oarlock.runtime.execute import fallback
from oarlock.runtime.tensor import state


@pytest.fixture(autouse=True)
def _fresh(monkeypatch):
    monkeypatch.setattr(fallback, "_warned", set())
    before = state.current_device()
    yield
    state.set_device(before)
