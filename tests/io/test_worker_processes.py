"""A loader's workers, in programs of their own, under each way of starting a process."""

import multiprocessing
import signal
import subprocess
import sys
import textwrap

import pytest

START = """
import multiprocessing, os, sys, threading, time
import numpy as np
from oarlock import paddle

class Stuck(paddle.io.Dataset):
    def __len__(self):
        return 9

    def __getitem__(self, index):
        os.write(1, b"stuck\\n")
        time.sleep(600)
"""

needs_fork = pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")


@pytest.fixture
def start(tmp_path):
    """Its workers inherit a program's output, so `communicate` returns only once they have all ended."""
    started = []

    def start(text, *arguments):
        (script := tmp_path / "entraîner tout.py").write_text(START + textwrap.dedent(text), "utf-8")
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [sys.executable, "-X", "utf8", script, *arguments]
        started.append(subprocess.Popen(command, encoding="utf-8", **pipes))
        return started[-1]

    yield start
    for program in started:
        program.kill()


@pytest.mark.parametrize("method", [pytest.param("fork", marks=needs_fork), "spawn"])
def test_workers_compute_like_their_parent_after_compiled_code_has_run(method, start, monkeypatch):
    monkeypatch.setenv("OARLOCK_COMPILE", "always")
    monkeypatch.setenv("OARLOCK_NUM_THREADS", "2")
    text = """
    class Products(paddle.io.Dataset):
        def __init__(self):
            self.weight, self.reads = paddle.ones([256, 256]) * 2, multiprocessing.Value("i")

        def __len__(self):
            return 4

        def __getitem__(self, index):
            with self.reads.get_lock():
                self.reads.value += 1
            total = (paddle.full([256, 256], index) @ self.weight).mean()
            return total, paddle.vision.get_image_backend()

    if __name__ == "__main__":
        multiprocessing.set_start_method(sys.argv[1])
        paddle.set_default_dtype("float64")
        paddle.vision.set_image_backend("cv2")
        dataset = Products()
        dataset[0][0].item()
        loader = paddle.io.DataLoader(dataset, batch_size=2, num_workers=2, persistent_workers=True)
        for _ in range(2):
            print([(x.dtype.name, x.tolist(), backends[0]) for x, backends in loader])
        print(dataset.reads.value)
    """
    batches = [("float64", [0.0, 512.0], "cv2"), ("float64", [1024.0, 1536.0], "cv2")]
    assert start(text, method).communicate(timeout=120) == (f"{batches}\n{batches}\n9\n", "")


@pytest.mark.skipif(sys.platform != "linux", reason="Paddle has workers only there")
@pytest.mark.parametrize("before", ["pass", "multiprocessing.Lock()"])  # which settles the start method
def test_workers_need_no_main_guard_and_no_pickling(before, start):
    text = f"""
    {before}
    loader = paddle.io.DataLoader(range(4), batch_size=2, num_workers=1, collate_fn=lambda x: str(sum(x)))
    print(*loader)
    """
    assert start(text).communicate(timeout=120) == ("1 5\n", "")


def test_a_spawned_worker_that_dies_before_it_has_its_dataset_is_an_error(start):
    text = """
    multiprocessing.set_start_method("spawn", force=True)
    list(paddle.io.DataLoader(np.zeros((4, 1 << 20)), num_workers=1))
    """
    errors = start(text).communicate(timeout=120)[1]
    assert "if __name__ == '__main__'" in errors
    assert errors.endswith("exited with status 1\n")


@needs_fork
@pytest.mark.parametrize("ending", ["SIGINT", "SIGKILL"])
def test_stuck_workers_end_with_their_parent(ending, start):
    text = """
    multiprocessing.set_start_method("fork")
    list(paddle.io.DataLoader(Stuck(), num_workers=2))
    """
    program = start(text)
    assert [program.stdout.readline() for _ in range(2)] == ["stuck\n"] * 2
    program.send_signal(signal.Signals[ending])
    assert program.communicate(timeout=60)[1].count("KeyboardInterrupt") == (ending == "SIGINT")


def test_a_reader_that_waits_for_ever_does_not_keep_the_program_alive(start):
    text = """
    def frames():
        yield "first"
        waiting.set()
        time.sleep(600)

    waiting = threading.Event()
    print(next(samples := paddle.reader.buffered(frames, 2)()))
    waiting.wait()
    """
    assert start(text).communicate(timeout=60) == ("first\n", "")
