"""Functions of a matrix `x` with three columns, in which the data decides a size, a branch or a loop."""

import numpy as np

from oarlock import paddle
from oarlock.paddle.nn import functional as F
from oarlock.paddle.static.nn import cond, while_loop
from oarlock.runtime.capture.lists import TensorList

WEIGHT = np.linspace(-1, 1, 9, dtype="float32").reshape(3, 3)
_DRAWN = np.random.default_rng(0).uniform(-2, 3, (24, 3)).astype("float32")
INPUTS = [_DRAWN[:5], _DRAWN[5:6], -abs(_DRAWN[6:8]), _DRAWN[8:15], abs(_DRAWN[15:19]), _DRAWN[19:]]


def count(x):
    return (x[:, 0] > 0).sum()


def counted(turns, step, *state):
    """`step` takes the turn's number and the state."""
    first = [paddle.zeros([], "int64"), *state]
    return while_loop(lambda n, *_: n < turns, lambda n, *now: [n + 1, *step(n, *now)], first)[1:]


def rows_of(x):
    return paddle.shape(x)[0]


def recurrence(x):
    weight = paddle.to_tensor(WEIGHT)
    return counted(rows_of(x), lambda n, h: [paddle.tanh(h @ weight + (x @ weight)[n])], x[0])


def growing(x):
    return counted(count(x), lambda n, y: [paddle.concat([y, y[-1:].sin() * x[n]])], x)


def nested(x):
    def inner(n, y):
        y = cond(x[n, 1] > 0, lambda: paddle.concat([y, y[:1] * 2]), lambda: y.cos())
        return counted(n, lambda _, z: [z * x[n] * 0.5], y)

    return counted(rows_of(x), inner, x[:1])


def swapping(x):
    return counted(count(x), lambda _, a, b: [b * 2, a], x[:1], x)


def filling(x):
    table = paddle.zeros([9, 3])

    def step(n, y):
        table[n] = y
        return [y * x[n]]

    return [*counted(rows_of(x), step, x[0]), table]


def collecting(x):
    found = TensorList([x[:1]])

    def step(n):
        cond(x[n, 0] > 0, lambda: found.append(x[: n + 1] * 2))
        return []

    counted(rows_of(x), step)
    return paddle.concat(found), found[-1], found[count(x)], paddle.full([], found.length(), "int64")


def empty_items(x):
    found, alike = TensorList(), TensorList([x[0]])
    counted(rows_of(x), lambda n: found.append(x[n][x[n] > 0]) or alike.append(x[n]) or [])
    return paddle.concat(found), found[0], paddle.concat(alike), paddle.stack(alike), paddle.stack(alike, 1)


def stacking(x):
    def step(n, rows):
        rows.append(x[n] + 1)
        return [rows]

    (rows,) = counted(rows_of(x), step, TensorList())
    before = rows.copy()
    rows[0] = x[0] * 9
    rows.append(rows.pop() * 3)
    return paddle.stack(rows, 1), paddle.stack(before)


def list_for_each_turn(x):
    def step(n, total, _):
        own = TensorList([x[0]])
        counted(n, lambda k: own.append(x[k]) or [])
        return [total + paddle.stack(own).sum(0), own]

    total, last = counted(rows_of(x), step, x[0], TensorList())
    return total, paddle.concat(last)


def list_from_a_branch(x):
    shared = TensorList([x[0]])
    cond(x.sum() > 0, lambda: shared.append(x[-1]))
    chosen = cond(x[0, 0] > 0, lambda: shared, lambda: TensorList([x[0] * 5] * 3))
    chosen = chosen.copy()
    chosen.append(x[0] * 7)
    return paddle.stack(chosen), paddle.stack(shared)


def reshaped_again_and_again(x):
    for _ in range(6):
        ends = paddle.stack([count(x), count(x) + 1]).clip(0, 3).cumsum(0)
        x = x[: ends[1]]
        x = x.reshape(paddle.where(x.sum() > 0, paddle.shape(x), paddle.to_tensor([-1, 3])))[:, :3]
    return x


def assigned(x):
    y = x[:1] * 1
    counted(count(x), lambda n: [paddle.assign(paddle.concat([y, x[n][None]]), y)][:0])
    return y


DIFFERENTIABLE = {
    "mask": lambda x: x[x > 0].exp(),
    "masked rows": lambda x: x[x[:, 0] > 0] @ paddle.to_tensor(WEIGHT),
    "masked_select": lambda x: paddle.masked_select(x, x[:, :1] > 0),
    "bounds": lambda x: [x[count(x) :], x[: -count(x)], x[count(x) - 1 : count(x) + 1]],
    "topk": lambda x: x[:, 1].topk(count(x).clip(1))[0],
    "repeat_interleave": lambda x: x.repeat_interleave(x[:, 0].abs().astype("int64"), 0),
    "tile": lambda x: x.tile(paddle.stack([count(x) + 1, paddle.full([], 2, "int64")])),
    "free size": lambda x: x.reshape(
        paddle.where(x.sum() > 0, paddle.to_tensor([-1, 1]), paddle.to_tensor([0, 3]))
    ),
    "split": lambda x: paddle.split(paddle.concat([x, x, x]), [count(x) + 1, -1]),
    "branches": lambda x: cond(x.sum() > 0, lambda: x[x[:, 0] > 0] * 2, lambda: paddle.concat([x, x])).sin(),
    "shrinking": lambda x: while_loop(lambda y: rows_of(y) > 1, lambda y: [y[1:] * y[:-1].cos()], [x]),
    "recurrence": recurrence,
    "growing": growing,
    "nested": nested,
    "swapping": swapping,
    "filling": filling,
    "assigned": assigned,
}
PROGRAMS = DIFFERENTIABLE | {
    "nonzero": lambda x: [paddle.nonzero(x > 0), *paddle.where(x > 1)],
    "unique": lambda x: paddle.unique(x.astype("int64"), True, True, True),
    "unique rows": lambda x: paddle.unique((x > 0).astype("int32"), True, True, True, axis=0),
    "unique_consecutive": lambda x: paddle.unique_consecutive((x > 0).astype("int32"), True, True),
    "bincount": lambda x: paddle.bincount(x.abs().astype("int64").flatten(), minlength=2),
    "arange": lambda x: [paddle.arange(count(x)), paddle.arange(x[0, 0], x[0, 0] + x.abs().sum(), 0.7)],
    "linspace": lambda x: paddle.linspace(x.min(), x.max(), count(x) + 2),
    "one_hot": lambda x: F.one_hot(x.argmax(1), count(x) + 3),
    "sequence_mask": lambda x: F.sequence_mask(x.abs().astype("int64")),
    "fixed condition": lambda x: [
        cond(paddle.to_tensor(WEIGHT).sum() < 1, lambda: x * 2, lambda: x),
        x * counted(paddle.to_tensor(3), lambda n, y: [y * 2], paddle.ones([3]))[0],
    ],
    "normalised weight": lambda x: (
        x @ F.batch_norm(*map(paddle.to_tensor, (WEIGHT, *abs(WEIGHT[[0, 2, 0, 1]]))))
    ),
    "reshaped again and again": reshaped_again_and_again,
    "zeros": lambda x: paddle.zeros([count(x), 2]) + 1,
    "collecting": collecting,
    "empty items": empty_items,
    "stacking": stacking,
    "list for each turn": list_for_each_turn,
    "list from a branch": list_from_a_branch,
}
