"""Real jobs of several processes. What they must show is asserted in `programs/`."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from oarlock import paddle
from oarlock.distributed.job import launched_with_others

PROGRAMS = Path(__file__).with_name("programs")


def test_collectives_and_messages(on_ranks):
    on_ranks(3, "collectives")


@pytest.mark.parametrize("tier", ["auto", "always"])
def test_collectives_are_operators_of_the_graph(on_ranks, tier):
    on_ranks(2, "recorded", OARLOCK_COMPILE=tier)


@pytest.mark.slow
def test_every_operator_is_right_on_sharded_tensors(on_ranks):
    on_ranks(4, "every_operator", OARLOCK_DEVICE="reference")


def test_sharded_tensors(on_ranks):
    on_ranks(4, "sharded_tensors")


def test_data_parallel_training_equals_training_on_whole_batches(on_ranks):
    on_ranks(2, "data_parallel")


def test_ranks_save_together(on_ranks, tmp_path):
    on_ranks(2, "saving")
    assert paddle.distributed.load_merged_state_dict(tmp_path / "last")["w"][599, 999].item() == 1_199_998


@pytest.mark.slow
def test_tensor_parallel_training_resumes_on_any_mesh(on_ranks):
    def losses(count, *arguments):
        lines = on_ranks(count, "tensor_parallel", *arguments).stdout.splitlines()
        assert len(set(lines)) == 1
        return json.loads(lines[0].removeprefix("finished"))

    unbroken = losses(1, "plain", 0, 8, "unused")
    assert unbroken[-1] < 0.6 * unbroken[0]
    np.testing.assert_allclose(losses(2, "1x2", 0, 4, "saved"), unbroken[:4], rtol=1e-5)
    for count, mesh in (4, "1x4"), (4, "2x2"), (1, "plain"):
        np.testing.assert_allclose(losses(count, mesh, 4, 8, "saved"), unbroken[4:], rtol=1e-4)


@pytest.mark.parametrize(
    ("failure", "status", "said"),
    [
        ("1 / 0", 1, "line 3, in <module>.*ZeroDivisionError.*rank 1 of 3 failed"),
        ("raise SystemExit(7)", 7, "rank 1 of 3 failed"),
    ],
)
def test_one_ranks_failure_ends_the_job(job, tmp_path, failure, status, said):
    lines = [
        "import paddle.distributed as dist",
        "if dist.get_rank() == 1:",
        f"    {failure}",
        "dist.barrier()",
    ]
    (tmp_path / "fail.py").write_text("\n".join(lines))
    done = job("-n", 3, "fail.py", check=False)
    assert done.returncode == status
    assert re.search(said, done.stderr, re.DOTALL), done.stderr
    assert f"rank 1 has failed with status {status}, but rank" in done.stderr


def test_a_failure_ends_ranks_that_do_not_wait_for_it(job, tmp_path):
    lines = ["import threading", "from oarlock.distributed import job", "job._GRACE_SECONDS = 0"]
    (tmp_path / "fail.py").write_text(
        "\n".join([*lines, "exit(3) if job.rank() else threading.Event().wait()"])
    )
    assert job("-n", 2, "fail.py", check=False).returncode == 3


@pytest.mark.parametrize("how", [("backward", "poll", "sys"), ("a group", "send", "os")], ids="-".join)
def test_ranks_that_need_one_which_has_ended_are_told(job, how):
    # After `os._exit`, the status is the launcher's choice.
    done = job("-n", 3, PROGRAMS / "one_rank_ends.py", *how, check="os" not in how)
    assert done.stdout.count("finished") == 2, done.stderr


SLURM = {"PMIX_RANK": "0", "PMIX_NAMESPACE": "slurm.pmix.7.0", "SLURM_STEP_NUM_TASKS": "1"}


@pytest.mark.parametrize(
    ("variables", "installed", "others"),
    [
        (SLURM, True, False),
        ({"PMI_RANK": "0", "PMI_SIZE": "1", "SLURM_NTASKS": "8"}, True, False),
        ({"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "1"}, True, False),
        ({"PMIX_RANK": "0"}, False, False),
        ({"PMIX_RANK": "0"}, True, True),
        ({"PMIX_RANK": "1"}, False, True),
        (SLURM | {"SLURM_STEP_NUM_TASKS": "2"}, False, True),
        (SLURM | {"PMIX_NAMESPACE": "prterun-host-1@1"}, True, True),
        ({"PMI_RANK": "0", "PMI_SIZE": "2", "SLURM_NTASKS": "1"}, False, True),
    ],
)
def test_only_a_task_that_may_have_others_needs_mpi(monkeypatch, variables, installed, others):
    monkeypatch.setattr(os, "environ", variables)
    if not installed:
        monkeypatch.setitem(sys.modules, "mpi4py", None)
    assert launched_with_others() is others


@pytest.mark.parametrize("ranks", [None, 1, 2])
def test_a_single_task_runs_alone_or_starts_a_job_of_its_own(job, tmp_path, ranks):
    lines = ["import os, sys, paddle.distributed as dist", "dist.init_parallel_env()"]
    lines.append("print(dist.get_world_size(), os.environ['PADDLE_TRAINERS_NUM'], 'mpi4py' in sys.modules)")
    (tmp_path / "ask.py").write_text("\n".join(lines))
    done = job(*(["-n", ranks] if ranks else []), "ask.py", **SLURM)
    assert done.stdout == ("2 2 True\n" * 2 if ranks == 2 else "1 1 False\n")


def test_launch_gives_ranks_their_cards_arguments_and_logs(job, tmp_path):
    (tmp_path / "say.py").write_text(
        "import sys, paddle\nprint(paddle.distributed.get_rank(), paddle.get_device(), *sys.argv[1:])"
    )
    launch = ["--device", "xpu", "-m", "paddle.distributed.launch"]
    done = job(*launch, "--devices", "1,0", "--log_dir", "logs", "say.py", "--gpus", "a b")
    assert sorted(done.stdout.splitlines()) == ["0 xpu:1 --gpus a b", "1 xpu:0 --gpus a b"]
    assert (tmp_path / "logs" / "workerlog.1").read_text() == "1 xpu:0 --gpus a b\n"
    assert sorted(job(*launch, "say.py").stdout.splitlines()) == ["0 xpu:0", "1 xpu:1"]
    assert "mpiexec" in job(*launch, "--nnodes", 2, "say.py", check=False).stderr


def test_a_rank_from_the_environment_alone_needs_no_mpi(job, tmp_path):
    lines = ["import sys, paddle.distributed as dist", "print(dist.get_rank(), dist.get_world_size())"]
    (tmp_path / "ask.py").write_text("\n".join([*lines, "print('mpi4py' in sys.modules)", "dist.barrier()"]))
    done = job("ask.py", check=False, PADDLE_TRAINER_ID="2", PADDLE_TRAINERS_NUM="4")
    assert done.stdout == "2 4\nFalse\n"
    assert "rank 2 of 4, but has no way to reach the others" in done.stderr


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "2"}, "SIZE to 2, but MPI gives 1"),
        ({"OMPI_COMM_WORLD_RANK": "1"}, "RANK to 1, but MPI gives 0"),
        ({"OMPI_COMM_WORLD_RANK": "0", "MPI4PY_RC_THREAD_LEVEL": "single"}, "MPI_THREAD_MULTIPLE"),
    ],
)
def test_a_launcher_or_library_that_does_not_fit_is_refused(job, tmp_path, variables, cause):
    (tmp_path / "say.py").write_text("print('ran')")
    done = job("say.py", check=False, **variables)
    assert (done.returncode, done.stdout) == (1, "") and cause in done.stderr


def test_fleet_refuses_what_it_would_not_do():
    fleet = paddle.distributed.fleet
    strategy = fleet.DistributedStrategy()
    strategy.hybrid_configs, strategy.lars = {"ep_degree": 2}, True
    with pytest.raises(NotImplementedError, match="ep_degree, lars"):
        fleet.init(is_collective=True, strategy=strategy)


@pytest.fixture
def two_hosts():
    """Two network namespaces with a virtual cable between them, as their addresses and names."""
    hosts = {f"10.77.0.{n}": f"oarlock{os.getpid()}x{n}" for n in (1, 2)}
    first, second = hosts.values()
    steps = [f"netns add {first}", f"netns add {second}"]
    steps.append(f"link add cable netns {first} type veth peer name cable netns {second}")
    for address, name in hosts.items():
        steps += [
            f"-n {name} {x}"
            for x in (f"addr add {address}/24 dev cable", "link set cable up", "link set lo up")
        ]
    try:
        if not shutil.which("ip") or any(subprocess.run(["ip", *x.split()]).returncode for x in steps):
            pytest.skip("needs the right to make network namespaces")
        for name in hosts.values():  # MPI passes over a link that is not yet running
            while b"state UP" not in subprocess.check_output(["ip", "-n", name, "link", "show", "cable"]):
                time.sleep(0.1)
        yield hosts
    finally:
        for name in hosts.values() if shutil.which("ip") else ():
            subprocess.run(["ip", "netns", "delete", name], capture_output=True)


@pytest.fixture
def across_hosts(job, two_hosts, tmp_path):
    """Runs a program on that many ranks, half of them on each host."""
    # In place of ssh, which mpiexec gives an option, the host and a command line.
    cases = " ".join(f"{address}) name={name};;" for address, name in two_hosts.items())
    shell = tmp_path / "shell"
    shell.write_text(f'#!/bin/sh\ncase $2 in {cases} esac\nshift 2\nexec ip netns exec $name sh -c "$*"\n')
    shell.chmod(0o755)
    launcher = [Path(sys.executable).with_name("mpiexec"), "-launcher", "ssh", "-launcher-exec", shell]
    through = ["ip", "netns", "exec", next(iter(two_hosts.values())), *launcher, "-iface", "cable"]
    through += ["-hosts", ",".join(two_hosts), "-n"]
    # Left to itself, MPI sees that the two share a kernel, and goes through memory.
    return lambda count, *program: job(*program, through=[*through, str(count)], UCX_TLS="tcp,self").stdout


def test_data_parallel_training_across_a_network(across_hosts, two_hosts, tmp_path):
    (tmp_path / "train.py").write_text(
        (PROGRAMS / "data_parallel.py").read_text()
        + "wide = paddle.DataParallel(nn.Linear(1000, 1000))\nwide(paddle.ones([1000])).sum().backward()\n"
        + "import os\nprint(os.environ['PADDLE_NNODES'], os.readlink('/proc/self/ns/net'))\n"
        + "from oarlock.distributed.communicator import bytes_sent\n"
        + "paddle.device.synchronize()\nprint(f'rank {rank} sent', bytes_sent())"
    )
    lines = across_hosts(2, "train.py").splitlines()
    assert lines.count("finished") == 2 and len({line for line in lines if line.startswith("2 net:")}) == 2
    (counted,) = (int(line.split()[-1]) for line in lines if line.startswith("rank 1 sent"))
    read = [
        "ip",
        "netns",
        "exec",
        [*two_hosts.values()][1],
        "cat",
        "/sys/class/net/cable/statistics/tx_bytes",
    ]
    assert (
        4_000_000 < counted < int(subprocess.check_output(read)) < 1.2 * counted
    )  # mostly that last gradient
