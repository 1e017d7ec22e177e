"""What a graph cannot hold is refused at the user's line, and no file is written."""

import inspect

import numpy as np
import pytest

from oarlock import paddle
from oarlock.paddle import nn
from oarlock.paddle.static import InputSpec

from .random_flow import imported

SPEC = [InputSpec([None, 3])]
REFUSED = []


def refused(message):
    """The message must name the line that ends in `# here`."""
    return lambda function: REFUSED.append(pytest.param(function, message, id=function.__name__))


@refused("`y` is a tensor of float32.* on one path and None on another")
def none_on_one_path(x):
    y = None
    if x.sum() > 0:
        y = x
    return x if y is None else y  # here


@refused("is a tensor .* and None")
def none_that_is_passed_on(x):
    bias = x[0] if x.sum() > 0 else None
    return nn.functional.linear(x, paddle.eye(3), bias)  # here


@refused("None")
def no_result_on_one_path(x):
    if x.sum() > 0:  # here
        return x


@refused("'up' on one path and 'down'")
def strings(x):
    mode = "up" if x.sum() > 0 else "down"
    return x + (mode == "up")  # here


@refused(r"float32\[3\] on one path and a tensor of float32\[\]")
def ranks(x):
    y = x[0] if x.sum() > 0 else x[0, 0]
    return y * 2  # here


@refused("int64.* on one path and a tensor of float32")
def dtypes(x):
    for _ in range(len(x)):
        x = x.astype("int64")
    return x + 1 and x  # here


@refused("the list `names` is changed")
def a_list_of_strings(x):
    names = []
    for _ in x:  # here
        names.append("row")
    return x * len(names)


@refused("the set `seen` is changed")
def a_set(x):
    seen = set()
    if x.sum() > 0:  # here
        seen.add(1)
    return x * len(seen)


@refused("the ndarray `counts` is changed")
def an_array(x):
    counts = np.zeros(3, "float32")
    for _ in x:  # here
        counts += 1
    return x + paddle.to_tensor(counts)


@refused("`gains` is changed")
def an_iterator(x):
    gains = iter([2, 3])
    if x.sum() > 0:  # here
        x = x * next(gains)
    return x * next(gains)


@refused("`steps` is changed")
def a_generator(x):
    steps = (n for n in range(9))
    for _ in x:  # here
        x = x + next(steps)
    return x


@refused("an iterator that")
def an_iterator_that_is_left_early(x):
    gains = iter([2, 3, 4])
    for gain in gains:
        if x.sum() > gain:
            break
    return x * sum(gains)  # here


@refused("the Tensor `y` is changed")
def a_change_of_shape_in_place(x):
    y = x * 2
    if x.sum() > 0:  # here
        y.unsqueeze_(0)
    return y


@refused("the Tensor `y` is changed")
def an_attribute_of_a_tensor(x):
    y = x * 2
    y.steps = 0
    for _ in x:  # here
        y.steps += 1
    return y * y.steps


@refused("not assigned on every path")
def the_keys_of_a_dict(x):
    found = {}
    if x.sum() > 0:
        found["y"] = x
    return x * len(found)  # here


@refused("changed in place")
def a_write_to_what_may_be_another_tensor(x):
    x = x * 2
    y = x if x.sum() > 0 else x + 1
    y[0] = 0
    return x  # here


@refused("changed in place")
def a_write_to_a_list_that_may_be_another(x):
    a, b = [x], [-x]
    chosen = a if x.sum() > 0 else b
    chosen[0] = x * 2
    return a[0]  # here


@refused("changed in place")
def a_write_to_a_tensor_that_a_list_holds(x):
    rows, row = [], x[0] * 0
    for n in range(len(x)):
        row[0] = n
        rows.append(row)
    return paddle.stack(rows)  # here


@refused("adds to its state")
def a_dict_that_grows(x):
    rows = {}
    for n in range(len(x)):  # here
        rows[n] = x[n]
    return rows[0]


@refused("the same object")
def identity(x):
    y = x if x.sum() > 0 else -x
    return y * (y is x)  # here


@refused("cannot catch")
def an_exception_that_is_caught(x):
    try:
        if x.sum() > 0:
            raise ValueError("positive")  # here
    except ValueError:
        x = -x
    return x


@refused("has none while a graph is recorded")
def a_refusal_that_is_swallowed(x):
    try:
        gain = x.tolist()[0][0]  # here
    except Exception:
        gain = 1
    return x * gain


@refused("unknown until run time")
def a_number_as_text(x):
    n = int(x.argmax())
    return x * len(str(n))  # here


@refused("only the data ends this loop")
def an_endless_generator(x):
    for _ in iter(lambda: 1, 0):  # here
        if x.sum() > 0:
            break
    return x


@refused("has none while a graph is recorded")
def a_branch_in_a_generator(x):
    def positive():
        if x.sum() > 0:  # here
            yield x

    return sum(positive())


@pytest.mark.parametrize(("function", "message"), REFUSED)
def test_it_is_refused_at_its_line(function, message, tmp_path):
    lines, first = inspect.getsourcelines(function)
    (line,) = (first + n for n, text in enumerate(lines) if text.rstrip().endswith("# here"))
    with pytest.raises(TypeError, match=message) as caught:
        paddle.jit.save(function, tmp_path / "model", SPEC)
    assert f"{__file__}:{line}" in str(caught.value)
    assert not list(tmp_path.iterdir())
    assert paddle.in_dynamic_mode()


def test_a_list_of_unknown_length_cannot_be_a_result(tmp_path):
    with pytest.raises(TypeError, match="stack its tensors"):
        paddle.jit.save(lambda x: [row * 2 for row in x], tmp_path / "model", SPEC)


def test_a_mistake_in_a_branch_is_not_swallowed(tmp_path):
    def function(x):
        try:
            if x.sum() > 0:
                x = x * {}["gain"]
        except KeyError:
            x = -x
        return x

    with pytest.raises(KeyError, match="gain"):
        paddle.jit.save(function, tmp_path / "model", SPEC)


def test_a_function_without_source_is_named(tmp_path):
    function = eval("lambda x: x if x.sum() > 0 else -x")
    with pytest.raises(TypeError, match="<string>:1: ") as caught:
        paddle.jit.save(function, tmp_path / "model", SPEC)
    assert caught.value.__notes__ == ["<lambda> ran as plain Python: its source is missing or has changed"]


@pytest.mark.parametrize(
    "mark", [lambda x: paddle.jit.not_to_static(x.f), lambda x: paddle.jit.ignore_module([x])]
)
def test_marked_code_is_left_alone(mark, tmp_path, monkeypatch):
    monkeypatch.setattr("oarlock.paddle.jit._rewrite.functions.ignored_modules", set())
    module = imported(tmp_path / "marked.py", "def f(x):\n    return x if x.sum() > 0 else -x\n")
    paddle.jit.save(lambda x: module.f(x), tmp_path / "before", SPEC)
    mark(module)
    with pytest.raises(TypeError, match=r"marked\.py:3: ") as caught:
        paddle.jit.save(lambda x: module.f(x), tmp_path / "after", SPEC)
    assert caught.value.__notes__ == ["f ran as plain Python: it is marked to be left alone"]
