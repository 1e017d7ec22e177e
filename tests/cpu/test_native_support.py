"""The kernel cache, the loader and the thread pool."""

import errno
import importlib.util
import os
import py_compile
import shutil
import subprocess
import sys
from importlib.machinery import PathFinder

import pytest

from oarlock.devices import disk_cache
from oarlock.devices.cpu.ir import target
from oarlock.devices.cpu.native import jit

NOTHING = "define void @entry() { ret void }"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("OARLOCK_CACHE_DIR", str(tmp_path))
    return tmp_path / "kernels"


def generations(description):
    """How many times the IR is asked for when the kernel is loaded and let go."""
    asked = []
    assert jit.load(description, target.select(), lambda: asked.append(1) or NOTHING).address
    return len(asked)


def test_a_kernel_on_disk_is_found_without_its_ir(cache):
    assert [generations("one"), generations("one"), generations("two")] == [1, 0, 1]


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: b"", lambda data: data[:99] + b"?" + data[100:]]
)
def test_a_damaged_kernel_is_made_again(cache, damage):
    generations("one")
    (path,) = cache.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert [generations("one"), generations("one")] == [1, 0]


def test_a_cache_that_cannot_be_written_only_costs_time(cache):
    cache.write_text("a file is in the way")
    assert [generations("one"), generations("one")] == [1, 1]


def test_a_read_only_cache_still_serves(cache, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.EROFS, "Read-only file system")

    generations("one")
    for name in "open", "utime", "mkdir":  # permissions would not stop root
        monkeypatch.setattr(os, name, refuse)
    assert [generations("one"), generations("two"), generations("two")] == [0, 1, 1]


posix = pytest.mark.skipif(os.name != "posix", reason="modes and owners are POSIX's")


@posix
@pytest.mark.parametrize(("part", "mode"), [(".", 0o777), (".", 0o1777), (".", 0o770), ("..", 0o757)])
def test_a_cache_that_others_can_write_is_left_alone(cache, part, mode):
    generations("one")
    (cache / part).chmod(mode)
    with pytest.warns(match="kernel cache is not used, since another user can write") as warned:
        assert [generations("one"), generations("two"), generations("two")] == [1, 1, 1]
    assert len(warned) == len([*cache.iterdir()]) == 1


@posix
def test_a_link_does_not_hide_a_folder_that_others_can_write(cache, tmp_path):
    (own := tmp_path / "open" / "own").mkdir(0o700, parents=True)
    cache.symlink_to(own)
    assert [generations("one"), generations("one")] == [1, 0]
    own.parent.chmod(0o777)
    with pytest.warns(match="can write to .*open"):
        assert generations("one") == 1


@posix
@pytest.mark.parametrize("exposure", ["mode", "owner"])
def test_a_kernel_that_another_user_can_write_is_made_again(cache, exposure):
    generations("one")
    (path,) = cache.iterdir()
    if exposure == "owner" and os.geteuid():
        pytest.skip("only root can give a file away")
    path.chmod(0o666) if exposure == "mode" else os.chown(path, 12345, -1)
    with pytest.warns(match="a file of the kernel cache is not used"):
        assert [generations("one"), generations("one")] == [1, 0]


@posix
def test_a_new_cache_is_private_whatever_the_umask(tmp_path, monkeypatch):
    tmp_path.chmod(0o1777)
    monkeypatch.setenv("OARLOCK_CACHE_DIR", str(tmp_path / "new" / "cache"))
    umask = os.umask(0)
    try:
        assert [generations("one"), generations("one")] == [1, 0]
    finally:
        os.umask(umask)
    assert [path.stat().st_mode & 0o77 for path in tmp_path.rglob("*")] == [0] * 4


@pytest.mark.parametrize("form", ["bytecode", "zip", "frozen"])
def test_the_version_follows_the_compilers_code_without_its_source(form, tmp_path, monkeypatch):
    def version(name, code):
        (source := tmp_path / "source.py").write_text(code)
        for part in ("", *jit._COMPILER):
            module = tmp_path / name / "oarlock" / part / "__init__.pyc"
            py_compile.compile(
                source, module, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH
            )
        place = (
            shutil.make_archive(tmp_path / name, "zip", tmp_path / name) if form == "zip" else tmp_path / name
        )
        with monkeypatch.context() as patch:
            package = importlib.util.module_from_spec(PathFinder.find_spec("oarlock", [str(place)]))
            patch.setitem(sys.modules, "oarlock", package)
            if form == "frozen":
                shutil.rmtree(place)
                patch.setattr(sys, "frozen", True, raising=False)
                patch.setattr(sys, "executable", str(source))
            return jit._compiler_version.__wrapped__()

    assert version("first", "x = 1") == version("copy", "x = 1") != version("next", "x = 2")


def test_code_for_another_processor_is_never_loaded(cache):
    host = target.select()
    for other in host._replace(cpu="another"), host._replace(features=f"{host.features},+another"):
        disk_cache.write(jit.name_of("one", other), b"instructions that this one lacks")
    assert generations("one") == 1


def test_trimming_keeps_the_most_recently_used(cache, monkeypatch):
    for number in range(5):
        disk_cache.write(f"kernel{number}", bytes(400_000))
        os.utime(cache / f"kernel{number}", (number, number))
    assert disk_cache.read("kernel0")
    monkeypatch.setenv("OARLOCK_CACHE_MB", "1")
    disk_cache.trim()
    assert sorted(path.name for path in cache.iterdir()) == ["kernel0", "kernel4"]


def test_a_missing_library_function_is_an_error_not_a_crash(cache):
    calls_nothing = "declare void @absent()\ndefine void @entry() { call void @absent()\nret void }"
    with pytest.raises(RuntimeError):
        jit.load("absent", target.select(), lambda: calls_nothing)


SAME_BITS = """
import hashlib, time
from oarlock import paddle
paddle.seed(0)
x = paddle.randn([300, 200])
for pause in (0, 0.05, 0):  # the workers fall asleep in between
    time.sleep(pause)
    print(hashlib.sha256((x.T @ x.tanh() + x.sum(0)).numpy().tobytes()).hexdigest())
"""


def test_results_do_not_depend_on_the_number_of_threads():
    digests = []
    for count in ("1", "5"):
        environment = os.environ | {"OARLOCK_NUM_THREADS": count, "OARLOCK_COMPILE": "always"}
        run = subprocess.run(
            [sys.executable, "-c", SAME_BITS], env=environment, capture_output=True, text=True, timeout=120
        )
        assert run.returncode == 0, run.stderr
        digests.append(run.stdout.split())
    assert digests[0] == digests[1] and len(digests[0]) == 3


SCATTERED = """
import ctypes, mmap
from oarlock.devices.cpu.ir import target
from oarlock.devices.cpu.native import jit

code = jit.object_code("define double @entry() { ret double 1.25 }", target.select())
loaded = [jit.Code(code)]
near = [mmap.mmap(-1, mmap.PAGESIZE) for _ in range(8)]
gulf = mmap.mmap(-1, 8 << 30, prot=0, flags=mmap.MAP_PRIVATE)
filling = [mmap.mmap(-1, mmap.PAGESIZE) for _ in range(10_000)]
for page in near:
    page.close()
    loaded.append(jit.Code(code))
assert all(ctypes.CFUNCTYPE(ctypes.c_double)(one.address)() == 1.25 for one in loaded)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it arranges the address space in Linux's way")
def test_code_reaches_its_constants_when_free_pages_lie_gigabytes_apart():
    subprocess.run([sys.executable, "-c", SCATTERED], check=True)
