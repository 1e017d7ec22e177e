import compileall
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
import tomllib
import zlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLE_PLUG_IN = ROOT / "examples" / "plugin"


def pytest_configure(config):
    """Tests start from an empty kernel cache, unless one is named. Workers and child processes share it."""
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:  # as in a shell's background job
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if sys.dont_write_bytecode:  # or each of hundreds of child processes would compile the package again
        compileall.compile_dir(ROOT / "src", quiet=2)
    if "OARLOCK_CACHE_DIR" not in os.environ:
        os.environ["OARLOCK_CACHE_DIR"] = folder = tempfile.mkdtemp(prefix="oarlock-tests-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


def pytest_collection_modifyitems(config, items):
    """OARLOCK_TEST_SLICE=K/N keeps about one test in N, by a hash of its name."""
    part, parts = map(int, os.environ.get("OARLOCK_TEST_SLICE", "0/1").split("/"))
    others = {item for item in items if zlib.crc32(item.nodeid.encode()) % parts != part}
    config.hook.pytest_deselected(items=list(others))
    items[:] = [item for item in items if item not in others]


@pytest.fixture
def set_tiers(monkeypatch):
    """Acts as that value of OARLOCK_COMPILE would, starting with nothing pending and no history."""
    from oarlock.runtime.execute import histories, tiers
    from oarlock.runtime.tensor import state

    def set_tiers(mode):
        state.synchronize()
        monkeypatch.setattr(tiers, "mode", mode)
        for name in "of_models", "of_data", "of_other_devices":
            monkeypatch.setattr(histories, name, histories.Memory())

    return set_tiers


@pytest.fixture
def always_compile(set_tiers):
    set_tiers("always")


@pytest.fixture(params=["never", "always"], ids=["direct", "compiled"])
def each_tier(request, set_tiers):
    set_tiers(request.param)


@pytest.fixture
def small_blocks(monkeypatch):
    """The direct tier treats small tensors as it does large ones."""
    monkeypatch.setattr("oarlock.devices.cpu.direct.blocks.BLOCK", 12)
    monkeypatch.setattr("oarlock.devices.cpu.direct.blocks.SMALL", 0)
    monkeypatch.setattr("oarlock.devices.cpu.direct.estimates.LOADING", -1)


@pytest.fixture
def low_thresholds(monkeypatch, small_blocks):
    """Small tensors are split, unrolled, tile-fused and shared among threads, as only large ones would be."""
    lowered = {
        "lower.weights": {"_LARGE_MODEL": 2048, "_FAR_BYTES": 0},
        "optimize.split_reductions": {"_CHUNK_POINTS": 40, "_SHORTEST_CHUNK": 5, "_PRODUCT_STEPS": 7},
        "optimize.loops": {"_TASK_POINTS": 32, "_LONG_BODY": 4, "_DISTANT_BYTES": 256},
        "optimize.unroll_jam": {"_LEAST_WORK": 0, "_LEAST_CACHED_WORK": 0},
        "optimize.tile_costs": {"_CACHED_BYTES": 2048, "_CALL": 1},
        "run.executable": {"_OVERLAPPED_WORK": 0},
        "run.steps": {"_SHARED_WORK": 1},
        "cache.ScheduleCache": {"add": lambda *_: None, "program": lambda *_, near: None},
    }
    for module, values in lowered.items():
        for name, value in values.items():
            monkeypatch.setattr(f"oarlock.devices.cpu.{module}.{name}", value)


@pytest.fixture
def thresholds(seed, request):
    """The usual ones for even seeds, and low ones for odd seeds."""
    if seed % 2:
        request.getfixturevalue("low_thresholds")


@pytest.fixture
def guarded(request, monkeypatch, always_compile):
    """Guard pages round every buffer. OARLOCK_TEST_GUARD, or else the test's name, picks the flush side."""
    if os.name == "posix":
        from . import guard_pages

        by_name = guard_pages.SIDES[zlib.crc32(request.node.name.encode()) % 2]
        guard_pages.install(monkeypatch, os.environ.get("OARLOCK_TEST_GUARD") or by_name)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Makes a package with those device entry points and modules visible, to child processes too."""
    from oarlock.devices import registry

    def install(entry_points, folder=None, **modules):
        site = Path(tempfile.mkdtemp(dir=tmp_path))
        (info := site / f"{site.name}-1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {site.name}\nVersion: 1\n")
        lines = ["[oarlock.devices]", *(f"{name} = {target}" for name, target in entry_points.items())]
        (info / "entry_points.txt").write_text("\n".join(lines))
        for name, text in modules.items():
            (site / f"{name}.py").write_text(text)
        for path in filter(None, [site, folder]):
            monkeypatch.syspath_prepend(path)
            monkeypatch.setenv("PYTHONPATH", str(path), prepend=os.pathsep)
        registry.declared.cache_clear()

    yield install
    registry.declared.cache_clear()


@pytest.fixture
def abacus(install):
    """The example plug-in, as its own project file declares it."""
    project = tomllib.loads((EXAMPLE_PLUG_IN / "pyproject.toml").read_text())["project"]
    install(project["entry-points"]["oarlock.devices"], EXAMPLE_PLUG_IN)


@pytest.fixture(scope="session")
def forget():
    """Makes the next import of a package, and of its modules, start afresh."""

    def forget(package):
        for name in [name for name in sys.modules if name.partition(".")[0] == package]:
            del sys.modules[name]

    return forget


@pytest.fixture
def as_paddle(forget):
    """`import paddle` gives Oarlock. A bare entry in `sys.modules` would load its submodules twice."""
    import oarlock

    oarlock.install()
    yield
    sys.meta_path.remove(oarlock._import_hook._finder)
    forget("paddle")


@pytest.fixture
def oarlock_command(tmp_path):
    """Runs `oarlock` in a folder that holds the `files`."""

    def run(*arguments, files=None, **variables):
        for name, text in (files or {}).items():
            (tmp_path / name).write_text(textwrap.dedent(text))
        command = [sys.executable, "-m", "oarlock", *map(str, arguments)]
        return subprocess.run(
            command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True
        )

    return run


@pytest.fixture
def no_fallback(monkeypatch):
    from oarlock import settings

    monkeypatch.setitem(settings.flags, "FLAGS_enable_api_kernel_fallback", False)
