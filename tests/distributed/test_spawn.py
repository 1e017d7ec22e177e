import signal
from pathlib import Path

import pytest

from oarlock import paddle

PROGRAM = Path(__file__).with_name("programs") / "spawning.py"


def test_spawned_ranks_take_queues_return_values_and_report_failures(job):
    assert job(PROGRAM).stdout == "finished\n"


def test_ranks_end_with_a_parent_that_is_killed(job):
    """They hold its output open, so the job would hang if one of them were left."""
    done = job(PROGRAM, "orphaned", check=False)
    assert done.returncode == -signal.SIGKILL and len(done.stdout.split()) == 2


@pytest.mark.parametrize(
    ("options", "error", "said"),
    [
        ({"nprocs": 0}, ValueError, "at least one rank"),
        ({"nprocs": 2, "gpus": "0"}, ValueError, "for each"),
        ({"cards": "0"}, ValueError, "no option 'cards'"),
        ({"start_method": "thread"}, ValueError, "start_method"),
        ({"ips": "a,b"}, NotImplementedError, "mpiexec"),
    ],
)
def test_a_job_that_cannot_start_is_refused(options, error, said):
    with pytest.raises(error, match=said):
        paddle.distributed.spawn(print, **options)
