"""What limits the threads that compute."""

import math
import os
import subprocess
import sys

import numpy as np
import pytest
import threadpoolctl

from oarlock import paddle
from oarlock.ops.decompositions import eigh
from oarlock.process import blas, cores


def process_in(tmp_path, groups, mounts, files):
    """A folder like /proc/self, whose file systems of control groups are under `tmp_path`."""
    (tmp_path / "cgroup").write_text("\n".join(groups))
    lines = [
        f"1 0 0:1 {root} {tmp_path}/{point} rw shared:1 - {kind} none rw" for root, point, kind in mounts
    ]
    (tmp_path / "mountinfo").write_text("\n".join(lines))
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    return tmp_path


@pytest.mark.parametrize(
    ("quotas", "least"),
    [
        (("max", "max", "max"), math.inf),
        (("max", 150, "max"), 1.5),
        ((300, 800, 400), 3),
        ((900, "max", 50), 0.5),
    ],
)
def test_the_least_quota_along_the_path_counts(tmp_path, quotas, least):
    files = {f"v2/{group}cpu.max": f"{quota} 100" for group, quota in zip(("", "a/", "a/b/"), quotas)}
    files["v2/a/other/cpu.max"] = "1 100"
    assert cores.quota(process_in(tmp_path, ["0::/a/b"], [("/", "v2", "cgroup2")], files)) == least


@pytest.mark.parametrize(("root", "folder"), [("/", "pods/one/"), ("/pods/one", "")])
def test_a_quota_of_version_1_counts_wherever_it_is_mounted(tmp_path, root, folder):
    files = {}
    for group, quota in (folder, 200), (f"{folder}job/", -1):
        files |= {f"c p u/{group}cpu.cfs_quota_us": quota, f"c p u/{group}cpu.cfs_period_us": 100}
    groups = ["3:cpu,cpuacct:/pods/one/job", "2:cpuset:/", "0::/"]
    assert cores.quota(process_in(tmp_path, groups, [(root, r"c\040p\040u", "cgroup")], files)) == 2


@pytest.mark.parametrize(
    ("variables", "quota", "count"),
    [
        ({}, math.inf, 8),
        ({}, 2.5, 3),
        ({"OMP_NUM_THREADS": "3"}, math.inf, 3),
        ({"OMP_NUM_THREADS": "2,4"}, math.inf, 2),
        ({"OMP_NUM_THREADS": "64"}, 4, 4),
        ({"OMP_NUM_THREADS": "many"}, math.inf, 8),
        ({"OMP_NUM_THREADS": "1", "OARLOCK_NUM_THREADS": "12"}, 4, 12),
        ({"PADDLE_LOCAL_SIZE": "2"}, math.inf, 4),
        ({"PADDLE_LOCAL_SIZE": "2"}, 1, 1),
    ],
)
def test_the_number_of_threads_on_eight_cores(monkeypatch, variables, quota, count):
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(8)), raising=False)
    monkeypatch.setattr(cores, "quota", lambda: quota)
    assert cores.thread_count.__wrapped__() == count


PREDICTORS = """
import threading
import numpy as np
from oarlock import paddle

model = paddle.nn.Linear(300, 300, paddle.nn.initializer.Assign(np.eye(300, dtype="float32")))
paddle.jit.save(model, "model", [paddle.static.InputSpec([300, 300])])
x = np.arange(90_000, dtype="float32").reshape(300, 300)
from oarlock.devices.cpu.run import threads
for limit in 1, 3, None, 99:
    threads._stop_pools()
    config = paddle.inference.Config("model.json")
    if limit:
        config.set_cpu_math_library_num_threads(limit)
    (y,) = paddle.inference.create_predictor(config).clone().run([paddle.to_tensor(x)])
    assert np.array_equal(y.numpy(), x)
    print(threading.active_count())
"""


def test_each_predictor_keeps_to_its_own_limit(tmp_path):
    environment = os.environ | {
        "OARLOCK_NUM_THREADS": "5",
        "OARLOCK_DEVICE": "cpu",
        "OARLOCK_COMPILE": "always",
    }
    counts = subprocess.check_output([sys.executable, "-c", PREDICTORS], cwd=tmp_path, env=environment)
    assert counts.split() == [b"1", b"3", b"5", b"5"]


def test_a_limit_holds_blas_only_during_a_call(monkeypatch):
    def blas_threads():
        return {x["num_threads"] for x in threadpoolctl.threadpool_info() if x["user_api"] == "blas"}

    def watched(*operands, **attributes):
        seen.append(blas_threads())
        return reference(*operands, **attributes)

    seen, reference = [], eigh.reference
    monkeypatch.setattr(eigh, "reference", watched)
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    monkeypatch.setattr(cores.caller, "limit", 1)
    blas._libraries.cache_clear()  # other tests load other libraries
    with threadpoolctl.threadpool_limits(2):
        paddle.linalg.eigh(paddle.to_tensor(np.eye(80)))[0].numpy()
        assert (seen, blas_threads()) == ([{1}], {2})
