from pathlib import Path

import pytest


@pytest.fixture
def faulty(install, abacus):
    """The module of the devices `faulty` and `careless`."""
    install({"faulty": "faulty_device:Faulty", "careless": "faulty_device:Careless"}, Path(__file__).parent)
    return __import__("faulty_device")
