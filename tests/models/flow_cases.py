"""Python that an export must capture. Each function takes a float32 matrix of any number of rows, by 3."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import math

from oarlock import paddle
from oarlock.paddle import nn

CASES = {}


def case(function):
    CASES[function.__name__] = function() if isinstance(function, type) else function
    return function


@case
def elif_chain(x):
    total = x.sum()
    if total > 2:
        y = x * 2
    elif total > 0:
        y = x[:1]
    elif total > -2:
        y = paddle.concat([x, x])
    else:
        y = x
    return y + 1


@case
def conditional_expression(x):
    return (x if x.mean() > 0 else -x) * (2 if x.shape[0] > 2 else 0.5)


@case
def early_returns(x):
    if x.shape[0] == 1:
        return x, 0
    if x[0, 0] > 0:
        if x[1, 1] > 0:
            return x * 2, 1
        x = x + 1
    return x[1:], 2


@case
def return_from_nested_loops(x):
    for i in range(x.shape[0]):
        for j in range(3):
            if x[i, j] > 1:
                return i * 3 + j
    return -1


@case
def return_from_an_endless_loop(x):
    while True:
        x = x * 2 + 0.1
        if x.abs().max() > 20:
            return x


@case
def return_inside_with(x):
    with paddle.no_grad():
        if x.sum() > 0:
            return x + 1
        return x - 1


@case
def break_and_continue(x):
    total, steps = 0, 0
    for row in x:
        if row[0] < -0.5:
            continue
        if row[1] > 1:
            break
        total += row.sum()
        steps += 1
    return total * 1.0, steps


@case
def loop_else(x):
    for row in x:
        if row.max() > 1.2:
            found = row
            break
    else:
        found = -x[0]
    n = 0
    while n < x.shape[0]:
        if x[n, 0] < -1:
            break
        n += 1
    else:
        n = 100
    return found, n


@case
def ranges(x):
    y, n = x[0], x.shape[0]
    for i in range(1, n, 2):
        y = y + x[i] * i
    for i in range(n - 1, -1, -1):
        y = y * 0.5 + x[i]
    for i in range((x > 0).sum(), 0, -2):
        y = y + i
    for i in reversed(range(n)):
        y = y * 0.9 - i
    return y


@case
def enumerate_and_zip(x):
    y = paddle.zeros([3])
    for n, (a, b) in enumerate(zip(x, x[1:] * 2), 1):
        y = y + a * b / n
    for row, gain in zip(x, [1.5, 2, 3]):
        y = y + row * gain
    return y


@case
def counting_without_end(x):
    for n in itertools.count(3, 2):
        x = x.abs() + n * 0.1
        if x.min() > 2:
            break
    return x, n


@case
def logic(x):
    a, b, n = x[0, 0] > 0, x[0, 1] > 0, x.shape[0]
    if (a and not b) or (n > 2 and x[2, 0] > 0):
        x = x + 1
    if not (a or b):
        x = x * 3
    return x, a and b, a or b, not a, x[0, 0] or x[0, 1]


@case
def the_right_side_waits(x):
    n = 0
    while n < len(x) and x[n, 0] > -1:
        n += 1
    return n


@case
def chained_comparisons(x):
    if -1 < x[0, 0] <= x[0, 1] < 2:
        x = x + 5
    return x * (1 < x.shape[0] < 4), x.shape[0] in (1, 4), x.shape[0] not in {2, 3}


@case
def comparing_shapes(x):
    if x.shape == [2, 3]:
        x = x * 2
    if tuple(x.shape) != (x[1:].shape[0] + 1, 3):
        raise ValueError(f"the shape is {x.shape}")
    return x + 1 if (x + x[:1]).shape[0] == x[:1].shape[0] else x


@case
def numbers_of_tensors(x):
    n, top = int(x.abs().max() * 2), float(x.max())
    flag = bool(x[0, 0] > 0)
    return x[: n + 1] * top, n // 2 + flag, n % 3 / 4, x.sum().item() ** 2, x.astype("int32").sum() + n


@case
def extremes(x):
    n = len(x)
    return x[: min(n, 2)], max(n, 3), max(x[0, 0], x[0, 1], 0.25), min(x[:, 0]), max([int(x.sum()), n - 2])


@case
def sizes_have_pythons_precision(x):
    n = x.shape[0]
    return int(n * 29 * 0.01 * 100), math.ceil(n / 3), math.floor(n * -0.7), x / math.sqrt(n), round(n / 2)


@case
def floats_have_pythons_precision(x):
    t, steps = 0.0, 0
    while t < x.shape[0]:
        t += 0.1
        steps += 1
    return steps, paddle.full([2], t), x[0, 0] * t


@case
def numbers_keep_their_types(x):
    n = 1 if x.sum() > 0 else 2
    assert isinstance(n, int) and not isinstance(n, paddle.Tensor) and isinstance(x.shape[0], int)
    assert type(n / 2) is float
    return x * n


@case
def any_and_all(x):
    return any(row.sum() > 1 for row in x), all([x[0, 0] > -1, x[0, 1] > -1, True]), any(x[0] > 1)


@case
def assigned_on_one_path(x):
    if x.sum() > 0:
        y = x[1:] * 2
    x = x + 1
    if (x - 1).sum() > 0:
        x = y
    return x


@case
def read_in_the_next_iteration(x):
    total = paddle.zeros([3])
    for i, row in enumerate(x):
        if i > 0:
            total = total + row * previous  # noqa: F821
        previous = row  # noqa: F841
    return total, i


@case
def a_cache_that_starts_as_none(x):
    def step(row, cache):
        cache = row[None] if cache is None else paddle.concat([cache, row[None]])
        return cache.mean(0), cache

    cache, y = None, x[0]
    for row in x:
        y, cache = step(row + y, cache)
    return y


@case
def none_on_one_path_is_not_used(x):
    best = None
    if x.sum() > 0:
        best = x.max()
        x = x / best
    return (x, best)[0]


Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass
class State:
    total: paddle.Tensor
    count: int = 0
    name: str = "state"


@case
def nests(x):
    nest = {"pair": Pair(x[0], [x[0], 1]), "state": State(x[0]), "none": None}
    for row in x:
        pair, state = nest["pair"], nest["state"]
        moved = Pair(pair.right[0] + row, [pair.left, pair.right[1] * 2])
        nest = {"pair": moved, "state": State(state.total + row, state.count + 1), "none": None}
    assert nest["none"] is None and nest["state"].name == "state"
    return nest["pair"].left, nest["pair"].right, nest["state"].total, nest["state"].count


@case
def attributes_and_items(x):
    state, table, pair = State(x[0]), {"sum": 0.0}, [x[0], x[0]]
    same = state
    for row in x:
        state.count += 1
        if row[0] > 0:
            state.total = state.total * row
            table["sum"] += row[1]
            table["last"] = row
        pair[0], pair[1] = pair[1], row
    extra = table["last"] if "last" in table else x[0] * 0
    return same.total, same.count, table["sum"], pair, extra, table.get("last", x[0])


@case
def writes_in_place(x):
    y = paddle.zeros_like(x)
    for i in range(x.shape[0]):
        if x[i, 0] > 0:
            y[i] = x[i]
            y[i][1] += 10
    for row in y:
        row[2] = 7
    return y


@case
def appended_lists(x):
    rows, tops = [], [x[0].max()]
    alias = rows
    for row in x:
        rows.append(row * 2)
        if row.max() > tops[-1]:
            tops += [row.max()]
    return paddle.stack(alias), paddle.concat(rows), paddle.stack(tops), len(tops), rows[0], rows[-1]


@case
def lists_as_sequences(x):
    rows = [row + 1 for row in x]
    assert isinstance(rows, list)
    more = rows + rows[::-1] + [x[0]]
    more.extend(rows[1:])
    last = more.pop()
    more[0] = last * 3
    total = 0
    for n, row in enumerate(more):
        total = total + row * n
    return total, sum(rows), paddle.stack(list(reversed(more))), sum(x[n, 0] for n in range(len(x)))


@case
def lists_changed_in_the_middle(x):
    rows, steps = [], []
    for n, row in enumerate(x):
        rows.insert(0, row)
        steps.append(n * 2)
        if row[0] > 1:
            steps.clear()
            steps.append(-1)
    rows.insert(-1, x[0] * 5)
    rows.reverse()
    return paddle.stack(rows), paddle.to_tensor(steps)


@case
def comprehensions_with_conditions(x):
    rows = [row * 2 for row in x if row[0] > 0 if row[1] > -1]
    columns = [x[:, n] for n in range(3) if n == 0 or x[0, n] > 0]
    return paddle.stack(rows + [x[0]]), paddle.stack(columns)  # noqa: RUF005


@case
def a_cache_in_a_loop_over_python_values(x):
    cache, y = None, x[0]
    for name, row in zip("abc", x):
        y = y + (row if cache is None else cache * {"b": 2, "c": 3}[name])
        cache = row
    return y


@case
def tuples_that_grow(x):
    states = before = (x[0],)
    for row in x:
        before = states
        states += (row,)
    assert isinstance(states, tuple)
    return paddle.stack(states), paddle.stack(before)


@case
def lists_in_lists(x):
    groups, first = [[], []], [x[0]]
    for row in x:
        for n, group in enumerate(groups):
            group.append(row * n)
    first.extend(groups[1])
    first += groups[0]
    return paddle.stack(group), paddle.stack(first)


@case
def dicts_with_defaults(x):
    rows, counts, sums = collections.defaultdict(list), collections.Counter(), {}
    for row in x:
        rows["all"].append(row)
        if row[0] > 0:
            counts["positive"] += 1
            sums["all"] = sums.setdefault("all", x[0]) + row
    return paddle.stack(rows["all"]), counts["positive"], sums.pop("all", -x[0])


@case
def writes_at_unknown_positions(x):
    counts = [0, 0, 0]
    for row in x:
        counts[int(row.argmax()) - 3] += 1
    return counts, x.reshape(x.shape if x.sum() > 0 else [3, len(x)])


@case
def sizes_that_reach_minus_one(x):
    n, y = x.shape[0], x[0]
    while n != -1:
        n, y = n - 1, y + 2**n
    return y if len(x) - 2 == -1 else -y


@case
def unknown_keys(x):
    cache = {(2, 3): paddle.arange(2.0)}
    for part in x, x[1:], x:
        if (key := tuple(part.shape)) not in cache:
            cache[key] = paddle.arange(len(part)).astype("float32")
    n = int(x[0].argmax())
    return cache[key], {0: 1.5, 1: 2.5, 2: 4.0}[n], {1: x}.get(n, -x)


def _counter():
    count = 0

    def step(by):
        nonlocal count
        count = count + by if by else 0
        return count

    return step


class Tally:
    rows, step = 0, staticmethod(_counter())


SEEN = []


def _note(row):
    Tally.rows += 1
    Tally.step(2)
    SEEN.append(row)


@case
def state_in_globals_and_classes(x):
    Tally.rows = Tally.step(0)
    SEEN.clear()
    for row in x:
        _note(row)
    return Tally.rows, Tally.step(1), paddle.stack(SEEN)


@case
def lists_made_anew(x):
    parts = [x] if x.sum() > 0 else [x, x[:1] * 2]
    steps = []
    for n in range(x.shape[0]):
        steps = steps + [x[n] * n]  # noqa: RUF005
    return paddle.concat(parts), paddle.stack(steps)


@case
def a_list_that_a_callee_fills(x):
    def collect(found, row):
        for n in range(int(row[0] > 0) + 1):
            found.append(row + n)

    groups = {"rows": []}
    for row in x:
        collect(groups["rows"], row)
    return paddle.stack(groups["rows"])


@case
def a_list_that_grows_from_nothing(x):
    kept = []
    for row in x:
        if not kept or row[0] > kept[-1][0]:
            kept.append(row)
    return paddle.stack(kept)


@case
def python_lists_at_unknown_positions(x):
    n = int(x[0].argmax())
    return [x[0], x[0] * 2, -x[0]][n] * (10, 20, 30)[n] + range(5, 50, 5)[n]


@case
def growing_state(x):
    tokens = paddle.zeros([x.shape[0], 0])
    step = paddle.full([], 0)
    while step < paddle.to_tensor(6):
        tokens = paddle.concat([tokens, x[:, :1] * step], 1)
        if (tokens.abs() > 2).any():
            break
        step += 1
    return tokens


@case
def a_stop_in_a_fixed_range(x):
    steps = paddle.zeros([x.shape[0], 9])
    for i in range(paddle.to_tensor(9)):
        x = x * 2
        steps[:, i] = x.sum(1)
        if (x > 20).any():
            break
    return steps[:, : i + 1]


@case
def closures(x):
    total = x[0]

    def add(row):
        nonlocal total
        if row.sum() > 0:
            total = total + row

    for row in x:
        add(row)
    return total, list(map(_sign, [x[0, 0], x[0, 1]]))


def _sign(x):
    return 1.0 if x > 0 else -1.0


def _twice(function):
    @functools.wraps(function)
    def wrapper(x, **keywords):
        return function(function(x, **keywords), **keywords) if x.sum() > 0 else x

    return wrapper


@_twice
@paddle.no_grad()
@paddle.jit.to_static
def _halved(x, limit=1):
    while x.max() > limit:
        x = x / 2
    return x + 0.4


@case
def decorators(x):
    return functools.partial(_halved, limit=0.5)(x)


@case
def exceptions_that_python_settles(x):
    for row in x:
        try:
            gain = {}["gain"]
        except KeyError:
            gain = 2
        with contextlib.suppress(ZeroDivisionError):
            gain = 1 / 0
        try:
            if row[0] > 0.5:
                break
        finally:
            x = x * gain
    return x


@case
def assignment_expressions(x):
    while (top := x.max()) > 0.1:
        x = x - top / 2
    return x, top


class Gate(nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear, self.__gain = nn.Linear(3, 3), 2

    def forward(self, x):
        return self.linear(x) if x.sum() > 0 else x * self.__gain


class Gates(Gate):
    def forward(self, x):
        for _ in range(x.shape[0]):
            x = super().forward(x).tanh()
        return x


@case
class Sublayers(nn.Layer):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(Gate(), nn.Tanh(), Gates())
        self.body[0].register_forward_post_hook(lambda layer, inputs, y: y if y.max() > 0 else -y)

    def forward(self, x):
        return self.body(x)


@case
class EarlyExit(nn.Layer):
    def __init__(self):
        super().__init__()
        self.blocks, self.conv = nn.LayerList([nn.Linear(3, 3) for _ in range(4)]), nn.Conv1D(1, 1, 1)

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
            if x.max() > 1.5:
                break
        for n in range(4):
            x = self.blocks[n](x)
            if x.min() < -1:
                break
            x = self.conv(x[:, None])[:, 0]
        return x


@case
class Stateful(nn.Layer):
    def forward(self, x):
        self.memory, self.steps = x[0], 0
        for row in x:
            self.remember(row)
        return self.memory, self.steps

    def remember(self, row):
        if row.sum() > 0:
            self.memory = self.memory + row
            self.steps += 1


@case
def split_by_a_list_that_grew(x):
    kept, lengths = [], []
    for row in x:
        kept.append(row[row > 0])
        lengths.append(kept[-1].shape[0])
    lengths.append(-1)
    pieces = paddle.concat([paddle.concat(kept), x[0]]).split(lengths)
    return paddle.stack([piece.sum() * piece.shape[0] for piece in pieces])
