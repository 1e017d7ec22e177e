import pytest

from oarlock.conformance.running import tiers_of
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


@pytest.fixture(params=["compiled", "direct"])
def tier(request, device):
    """Compiled code has guard pages round every buffer."""
    if request.param not in tiers_of(device.name):
        pytest.skip("this device has one tier")
    if request.param == "compiled":
        request.getfixturevalue("guarded")
    return request.param
