"""Threads, workers, other frameworks and other processes beside ours."""

import importlib.util
import itertools
import multiprocessing
import random

import pytest

from oarlock.devices import disk_cache


@pytest.mark.parametrize("threads", [2, 16])
def test_eight_threads_share_models(run_program, full, threads):
    run_program("threads", 400 if full else 6, OARLOCK_NUM_THREADS=threads)


def test_training_is_right_with_far_more_threads_than_cores(run_program):
    run_program("network", OARLOCK_NUM_THREADS=200)


@pytest.mark.parametrize(("method", "count"), [("fork", 8), ("spawn", 1)])
def test_workers_start_while_other_threads_train_and_compile(run_program, full, method, count):
    if method not in multiprocessing.get_all_start_methods():
        pytest.skip(f"there is no {method} here")
    run_program("workers", method, count * (20 if full else 1), OARLOCK_COMPILE="always")


@pytest.mark.parametrize("backwards", [False, True])
def test_other_frameworks_may_be_imported_before_or_after(run_program, full, backwards):
    names = ["oarlock", *filter(importlib.util.find_spec, ["jax", "torch"])]
    if len(names) == 1:
        pytest.skip("neither JAX nor PyTorch is installed")
    for order in itertools.permutations(names) if full and backwards else [names[:: -1 if backwards else 1]]:
        run_program("neighbours", *order)


def test_processes_share_a_cache_that_they_keep_trimming(start_program, tmp_path, monkeypatch):
    monkeypatch.setenv("OARLOCK_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("OARLOCK_CACHE_MB", "1")
    (kernels := tmp_path / "cache" / "kernels").mkdir(parents=True)
    for number in range(1000):
        (kernels / f"old{number}").write_text("stale")
    for output in [start_program("network") for _ in range(2)]:
        for number in range(100):  # what is written decides when to trim, and these are the same everywhere
            disk_cache.write(f"new{number}", b"code")
        output()
    assert len(list(kernels.iterdir())) < 400


def test_training_is_right_whatever_has_become_of_the_cache(run_program, tmp_path):
    run_program("network", OARLOCK_CACHE_DIR=tmp_path)
    paths, chance = sorted((tmp_path / "kernels").iterdir()), random.Random(0)
    sound = [path.read_bytes() for path in paths]
    damages = [
        lambda data: b"",
        lambda data: data[:-1],
        lambda data: data[:-50] + chance.randbytes(50),
        lambda data: chance.choice(sound),  # whole, but another kernel's or another processor's
    ]
    for path, damage in zip(paths, itertools.cycle(damages)):
        path.write_bytes(damage(path.read_bytes()))
    paths[0].unlink()
    paths[0].mkdir()
    run_program("network", OARLOCK_CACHE_DIR=tmp_path)
