import itertools

import numpy as np
import pytest

from oarlock import paddle
from oarlock.paddle import reader, static


def failing():
    yield 1
    raise KeyError("lost")


@pytest.mark.parametrize(
    "made",
    [
        reader.buffered(failing, 2),
        reader.xmap_readers({0: 0}.__getitem__, lambda: range(9), 2, 2),
        reader.multiprocess_reader([failing]),
    ],
)
def test_an_error_reaches_the_loop(made):
    with pytest.raises(KeyError):
        list(made())


def test_reading_ahead_is_bounded():
    source = itertools.count()
    endless = reader.xmap_readers(str, reader.buffered(lambda: source, 3), 2, 4)
    assert list(reader.firstn(endless, 2)()) == ["0", "1"]
    assert next(source) <= 2 + 3 + 4


def test_a_loader_feeds_a_static_program():
    paddle.enable_static()
    try:
        with static.program_guard(main := static.Program(), static.Program()):
            doubled = (x := static.data("x", [None, 1])) * 2
            samples = [(np.float32([n]),) for n in range(3)]
            loader = paddle.io.DataLoader(samples, [x], return_list=False, batch_size=2)
            found = [static.Executor().run(main, feed, [doubled])[0].tolist() for feed in loader]
    finally:
        paddle.disable_static()
    assert found == [[[0], [2]], [[4]]]
