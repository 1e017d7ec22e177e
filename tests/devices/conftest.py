import pytest

from oarlock.runtime import fallback, state


@pytest.fixture(autouse=True)
def _fresh(monkeypatch):
    monkeypatch.setattr(fallback, "_warned", set())
    before = state.current_device()
    yield
    state.set_device(before)
