import pytest

from oarlock.runtime.tensor import state


@pytest.fixture
def device():
    """The start-up device: `cpu`, unless OARLOCK_DEVICE names another."""
    return state.current_device()


@pytest.fixture
def cpu(device):
    if device.name != "cpu":
        pytest.skip("this test is about the cpu device")
    return device
