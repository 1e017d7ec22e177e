import builtins
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from oarlock import paddle
from oarlock.formats.checkpoints import storage

dist, nn = paddle.distributed, paddle.nn
PLAIN = {
    "rate": 0.5,
    "best": float("inf"),
    "none": None,
    "flags": [True, "é"],
    "by": {3: (1, 2)},
    "empty": {},
}


def test_nested_state_and_plain_values_come_back(tmp_path):
    tensors = {
        "a.b": paddle.to_tensor(3 + 4j, "complex128"),
        "list": [paddle.ones([0, 2]), paddle.ones([2], "bool")],
    }
    dist.save_state_dict({"tensors": tensors, "plain": PLAIN}, tmp_path)
    blank = {"a.b": paddle.zeros([], "complex128"), "list": [paddle.zeros([0, 2]), paddle.zeros([2], "bool")]}
    dist.load_state_dict(state := {"tensors": blank, "plain": {}}, tmp_path)
    assert state["plain"] == PLAIN and blank["a.b"].item() == 3 + 4j and blank["list"][1].all()
    assert sorted(x.suffix for x in tmp_path.iterdir()) == [".distcp", ".json", ".metadata", ".safetensors"]


def test_another_programs_manifest_is_not_overwritten(tmp_path):
    (tmp_path / "manifest.json").write_text("{}")
    with pytest.raises(ValueError, match="not overwritten"):
        dist.save_state_dict({"x": 1}, tmp_path)


def test_a_load_that_fails_changes_nothing(tmp_path):
    dist.save_state_dict({"a": paddle.ones([2]), "b": paddle.ones([2])}, tmp_path)
    for wrong, problem in (
        (paddle.zeros([3]), r"with shape \[2\], not \[3\]"),
        (paddle.zeros([2], "int32"), "as float32"),
    ):
        with pytest.raises(ValueError, match=f"'b' is saved {problem}"):
            dist.load_state_dict(state := {"a": paddle.zeros([2]), "b": wrong}, tmp_path)
        assert state["a"].tolist() == [0, 0]
    with pytest.warns(UserWarning, match="lacks c, left unchanged"):
        dist.load_state_dict({"a": paddle.zeros([2]), "c": paddle.zeros([2])}, tmp_path)
    with pytest.raises(ValueError, match="none of the state's keys"):
        dist.load_state_dict({"c": paddle.zeros([2])}, tmp_path)


def test_half_a_tensor_is_not_saved(tmp_path):
    half = dist.ShardedWeight("w", paddle.ones([2, 3]), (2, 3), (4, 3), (0, 0))
    with pytest.raises(ValueError, match=r"'w': 6 of its elements are missing, such as \[2:4, 0:3\]"):
        dist.save_state_dict({"w": half}, tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_flattened_ranges(tmp_path):
    whole = np.arange(24.0).reshape(4, 6)
    dist.save_state_dict(
        {"w": dist.ShardedWeight("w", paddle.arange(24.0), (4, 6), (4, 6), (0, 0), True)}, tmp_path
    )
    part = dist.ShardedWeight("w", paddle.zeros([7]), (4, 3), (4, 6), (0, 3), True, slice(2, 9))
    dist.load_state_dict({"w": part}, tmp_path)
    assert np.array_equal(part.local_tensor, whole[:, 3:].ravel()[2:9])


def test_a_rank_reads_only_its_own_blocks(tmp_path, monkeypatch):
    whole = np.arange(1 << 21, dtype="float32").reshape(2048, 1024)
    dist.save_state_dict({"w": whole, "other": whole}, tmp_path)
    summed, checksum = [], storage.checksum
    monkeypatch.setattr(storage, "checksum", lambda data: summed.append(len(data)) or checksum(data))
    part = dist.ShardedWeight("w", paddle.zeros([256, 1024]), (256, 1024), whole.shape, (700, 0))
    dist.load_state_dict({"w": part}, tmp_path)
    assert np.array_equal(part.local_tensor, whole[700:956])
    assert 1 << 20 <= sum(summed) <= (1 << 20) + storage.BLOCK


@pytest.mark.parametrize("way", ["in place", "into a new optimizer"])
def test_training_resumes_in_a_model_that_is_built_again(tmp_path, way):
    def built():
        model = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
        return model, paddle.optimizer.Adam(0.1, parameters=model.parameters())

    def losses(model, optimizer, count):
        for _ in range(count):
            (loss := model(paddle.eye(3)).square().sum()).backward()
            optimizer.step()
            optimizer.clear_grad()
            yield loss.item()

    model, optimizer = built()
    list(losses(model, optimizer, 1))
    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}  # which follows later steps
    list(losses(model, optimizer, 3))
    task = dist.save_state_dict(state, tmp_path, async_save=True)
    wanted = list(losses(model, optimizer, 3))
    task.wait()
    model, optimizer = built()
    list(losses(model, optimizer, int(way == "in place")))
    dist.load_state_dict(
        state := {"model": model.state_dict(), "optimizer": optimizer.state_dict()}, tmp_path
    )
    if way != "in place":
        optimizer.set_state_dict(state["optimizer"])
    np.testing.assert_allclose(list(losses(model, optimizer, 3)), wanted, rtol=1e-5)


def test_a_background_save_that_nobody_waits_for_still_reports(oarlock_command):
    program = "import paddle\npaddle.distributed.save_state_dict({'x': 1}, 'save.py/below', async_save=True)"
    done = oarlock_command("run", "save.py", files={"save.py": program})
    assert done.returncode == 1 and "in the background" in done.stderr


# Each child of this program saves state after state, numbered from what it was told, until it is killed.
SAVER = """
import os, sys, numpy as np
from oarlock.paddle.distributed import save_state_dict
for line in sys.stdin:
    if not (child := os.fork()):
        print(os.getpid(), flush=True)
        for n in range(int(line), 10**9):
            save_state_dict({"n": n, **{k: np.full((300, 300), n) for k in "abcd"}}, sys.argv[1])
            os.write(1, b"%d" % n + os.linesep.encode())  # `print` could be killed in mid-line
    os.waitpid(child, 0)
    print("dead", flush=True)
"""


def number_in(folder):
    state = dist.load_merged_state_dict(folder)
    assert len(state) == 5 and all((state[key].numpy() == state["n"]).all() for key in "abcd")
    return state["n"]


def test_a_save_that_is_killed_leaves_the_old_state_or_the_new(tmp_path):
    chance, interrupted = random.Random(0), 0
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, "-c", SAVER, tmp_path], **pipes) as saver:
        for turn in range(100):
            print(turn * 10_000, file=saver.stdin)
            child, done = int(saver.stdout.readline()), [saver.stdout.readline()]
            time.sleep(chance.uniform(0, 0.03))
            os.kill(child, signal.SIGKILL)
            done += iter(saver.stdout.readline, "dead\n")
            assert number_in(tmp_path) - int(done[-1]) in (0, 1)
            files = sum(not name.endswith(".lock") for name in os.listdir(tmp_path))
            assert files <= 7  # what earlier kills left has been cleared away
            interrupted += files > 4
    assert interrupted > 10


@pytest.fixture
def small_disk(tmp_path):
    if (
        not shutil.which("mount")
        or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "disk", tmp_path]).returncode
    ):
        pytest.skip("needs the right to mount a file system")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def numbered(n):
    return {"n": n, **{key: np.full((300, 300), n) for key in "abcd"}}


def test_a_full_disk_keeps_the_old_state(small_disk):
    dist.save_state_dict(numbered(1), small_disk)
    with pytest.raises(OSError, match="No space left"):
        dist.save_state_dict(numbered(2), small_disk)
    assert number_in(small_disk) == 1 and len(os.listdir(small_disk)) == 4


def test_a_failure_at_each_step_of_a_save_keeps_a_whole_state(tmp_path, monkeypatch):
    dist.save_state_dict(numbered(0), tmp_path)
    found = []
    while found[-1:] != ["completed"]:
        left, n = [len(found) + 1], len(found) + 1

        def failing(function, left=left):
            def call(*arguments, **keywords):
                left[0] -= 1
                if not left[0]:
                    raise OSError(28, "No space left on device")
                return function(*arguments, **keywords)

            return call

        old = number_in(tmp_path)
        with monkeypatch.context() as patches:
            for owner, name in (builtins, "open"), (os, "fsync"), (os, "replace"), (os, "open"):
                patches.setattr(owner, name, failing(getattr(owner, name)))
            try:
                dist.save_state_dict(numbered(n), tmp_path)
                found.append("completed" if left[0] > 0 else "survived")
            except OSError:
                found.append("failed")
        assert number_in(tmp_path) == (old if found[-1] == "failed" else n)
    assert found.count("failed") >= 8
