import os
import shutil
import tempfile

import pytest


def pytest_configure(config):
    """Tests start from an empty kernel cache, unless one is named. Workers and child processes share it."""
    if "OARLOCK_CACHE_DIR" not in os.environ:
        os.environ["OARLOCK_CACHE_DIR"] = folder = tempfile.mkdtemp(prefix="oarlock-tests-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


@pytest.fixture
def always_compile(monkeypatch):
    """As under OARLOCK_COMPILE=always, starting with nothing pending and no plans."""
    from oarlock.runtime import compilation, pending, plans, state
    from oarlock.runtime.bounded import BoundedCache

    state.synchronize()
    monkeypatch.setattr(plans, "always_compile", True)
    monkeypatch.setattr(pending, "_plans", BoundedCache(512))
    monkeypatch.setattr(compilation, "_families", BoundedCache(256))
