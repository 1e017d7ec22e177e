"""Short random graphs over many operators, in each tier against `reference`, forward and backward.

OARLOCK_TEST_GRAPHS names the batches of 50 to run, as `FIRST:END`. A graph is lines of Python over the sizes
`a`, `b` and `c`. One in eight runs at three sets of them, so that the later runs have symbolic sizes.
"""

import math
import os
import random

import numpy as np
import pytest

from oarlock import paddle
from oarlock.runtime.tensor import state

BATCH = 50
SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 48, 65]
SHAPES = ["[a]", "[a, b]", "[a, b]", "[b, a]", "[c, a, b]", "[a, c, b]", "[2, c, a, b]", "[1, c, b, a]"]
MOST_ELEMENTS = 40_000

# In a step, each `<one|other>` is a choice. `x` and `y` are earlier values, and `d` is an axis of `x`.
# `new(shape)` is a further input, and `picks(limit, shape)` holds indices.
STEPS = {
    "paddle.<tanh|sin|cos|erf|atan|square|abs|neg>({x})": 3,
    "F.<relu|gelu|silu|sigmoid|softplus|hardswish|leaky_relu|elu|mish|relu6>({x})": 3,
    "paddle.<sqrt|rsqrt|log|reciprocal>({x} * {x} + 1)": 1,
    "{x} <+|-|*> <{y}|{y}|{y}|2.5|new({x}.shape[-1:])|new({x}.shape[:-1] + [1])|{x}.mean({d}, True)>": 5,
    "paddle.<maximum|minimum>({x}, new({x}.shape))": 1,
    "paddle.where(picks(2, {x}.shape[-1:]) == 0, {x}, <{y}|-{x}>)": 1,
    "{x} * (picks(9, {x}.shape) <//|%|&> 3).astype('<int32|bool|uint8|float16|int8>').astype({x}.dtype)": 1,
    "{x}.astype('float64').<cos|erf|clone>().astype({x}.dtype)": 0.5,
    "paddle.<sum|mean|amax|amin|logsumexp>({x}, <{d}|{d}|None|[0, -1]>, keepdim=<True|False>)": 4,
    "paddle.var({x}, {d}, unbiased=False)": 0.5,
    "paddle.cumsum({x}, {d})": 1,
    "F.<softmax|log_softmax>({x}, {d})": 2,
    "F.layer_norm({x}, {x}.shape[-1:], new({x}.shape[-1:]), epsilon=0.1)": 1,
    "F.cross_entropy({x}, picks({x}.shape[-1], {x}.shape[:-1]), reduction='<none|mean>')": 0.5,
    "{x}.moveaxis({d}, <0|-1>)": 3,
    "{x}.reshape(<[-1]|{x}.shape[::-1]|[-1, {x}.shape[-1]]|[{x}.shape[0], -1]|[2, -1]|[-1, 3]>)": 2,
    "{x}[{before}<1:|:-1|::2|1::3|::-1|-2::-2|-1|0|2:2|None>]": 4,
    "paddle.<concat|stack>([{x}, <{y}|{x}|new({x}.shape)>], {d})": 2,
    "paddle.<flip({x}, {d})|roll({x}, 2, {d})|tile({x}, [2, 1])|tril({x})|repeat_interleave({x}, 2, {d})>": 2,
    "{x}.expand([<2|b>, *{x}.shape])": 1,
    "F.pad({x}, [<0|1|2>, <0|1>, <0|2>, <0|1>], '<constant|reflect|replicate|circular>')": 2,
    "paddle.index_select({x}, picks({x}.shape[{d}], [<1|5|a>]), {d})": 2,
    "paddle.take_along_axis({x}, picks({x}.shape[{d}], {x}.shape), {d})": 1,
    "paddle.put_along_axis({x}, picks({x}.shape[{d}], {x}.shape), new({x}.shape), {d}, 'add')": 1,
    "written({x}, np.s_[{before}<1:|::2|::-1|0|:-2>], <0.5|{y}|new([1])>)": 2,
    "{x} @ <{y}|{y}.mT|{x}.mT|new([{x}.shape[-1], 19])|new([a, {x}.shape[-1]]).T|new({x}.shape[-1:])>": 4,
    "F.conv2d({x}, new([<1|5|16>, {x}.shape[1], <1|2|3>, <1|3>]), None, <1|2>, <0|1|2>, <1|1|2>)": 3,
    "F.conv2d({x}, new([{x}.shape[1], 1, <3|5>, 3]), None, <1|2>, <0|1|2>, 1, {x}.shape[1])": 2,
    "F.conv2d_transpose({x}, new([{x}.shape[1], <1|6>, <2|3>, 2]), None, <1|2>, <0|1>)": 1,
    "F.<avg|max>_pool2d({x}, <2|3>, <1|2>, <0|1>, ceil_mode=<True|False>)": 2,
    "F.adaptive_avg_pool2d({x}, <1|2|[3, 5]>)": 1,
    "F.interpolate({x}, <scale_factor=2|size=[5, 7]>, mode='<nearest|bilinear>')": 1,
}


def written(x, region, value):
    x = x.clone()
    x[region] = value
    return x


class Scope(dict):
    """The names of one run of a graph. Inputs depend only on the seed and on the order of asking."""

    def __init__(self, seed, sizes, dtype):
        names = {"paddle": paddle, "F": paddle.nn.functional, "np": np, "written": written}
        super().__init__(names, new=self._new, picks=self._picks, **sizes)
        self._seed, self._dtype, self.inputs, self._drawn = seed, dtype, [], 0

    def _random(self):
        self._drawn += 1
        return np.random.default_rng([self._seed, self._drawn])

    def _new(self, shape):
        array = self._random().uniform(-2, 2, shape).astype("float32")
        self.inputs.append(paddle.to_tensor(array.astype(self._dtype), stop_gradient=False))
        return self.inputs[-1]

    def _picks(self, limit, shape):
        return paddle.to_tensor(self._random().integers(limit, size=shape))

    def run(self, line):
        """A line that is refused leaves no trace."""
        count, drawn = len(self.inputs), self._drawn
        try:
            exec(line, self)
        except Exception:
            del self.inputs[count:]
            self._drawn = drawn
            raise


def _chosen(template, rng):
    head, opens, rest = template.partition("<")
    options, _, tail = rest.partition(">")
    return head + rng.choice(options.split("|")) + _chosen(tail, rng) if opens else head


def generate(seed):
    """The lines, and the sets of sizes."""
    rng = random.Random(seed)
    draws = 3 if seed % 8 == 0 else 1
    sizes = [dict(zip("abc", [*rng.choices(SIZES, k=2), rng.choice(SIZES[:10])])) for _ in range(draws)]
    lines, scope, length = (
        [f"v0 = new({rng.choice(SHAPES)})"],
        Scope(seed, sizes[0], "float32"),
        rng.randint(2, 4),
    )
    with paddle.device_guard("reference"), paddle.no_grad():
        scope.run(lines[0])
        while (count := len(lines)) <= length:
            x, y = f"v{count - 1}", f"v{rng.randrange(count)}"
            d = rng.randrange(scope[x].ndim or 1)
            (step,) = rng.choices(list(STEPS), list(STEPS.values()))
            line = f"v{count} = " + _chosen(step, rng).format(x=x, y=y, d=d, before=":, " * d)
            try:
                scope.run(line)
            except (ValueError, IndexError):
                continue
            lines.append(line)
            if scope[f"v{count}"].size > MOST_ELEMENTS:
                break
    return lines, sizes


def results(lines, seed, sizes, device, dtype="float32", after_each_line=lambda: None):
    """The last value, then the gradient of each input. What else was computed is let go of, to be fused."""
    with paddle.device_guard(device):
        scope = Scope(seed, sizes, dtype)
        for line in lines:
            scope.run(line)
            after_each_line()
        last, inputs = scope[f"v{len(lines) - 1}"], list(scope.inputs)
        weights = scope["new"](last.shape).detach()
        scope.clear()
        found = [
            last,
            *filter(lambda x: x is not None, paddle.grad(last, inputs, weights, allow_unused=True)),
        ]
        state.synchronize()
        return [x.numpy() for x in found]


def distance(found, wanted):
    """The largest error, as a share of the tolerance."""
    assert [x.shape for x in found] == [x.shape for x in wanted]
    errors = [np.abs(x - y).max() / (2e-4 * max(np.abs(y).max(), 1)) for x, y in zip(found, wanted) if y.size]
    return max([0, *(math.inf if math.isnan(error) else error for error in errors)])


def check(seed, lines, all_sizes, next_tier):
    """Whether it could be judged. It cannot if `reference` overflows, or is itself too far from float64.

    `reference` adds in float64, so a long run may flag a graph that only magnifies the rounding of a
    float32 sum, such as `sin(sum(x) ** 2)`. Compare the sum itself with float64 to tell.
    """
    judged = False
    for number, sizes in enumerate(all_sizes):
        try:
            wanted = results(lines, seed, sizes, "reference")
        except (ValueError, IndexError):
            if number == 0:
                raise
            continue  # the lines were written for the first sizes
        if not all(np.isfinite(x).all() for x in wanted):
            continue
        if (error := distance(results(lines, seed, sizes, "cpu", after_each_line=next_tier), wanted)) > 1:
            own_error = distance(wanted, results(lines, seed, sizes, "reference", "float64"))
            assert error < 10 * own_error, "\n".join([f"{error:.3g} tolerances off with {sizes}:", *lines])
        else:
            judged = True
    return judged


@pytest.mark.parametrize(
    "lines",
    [
        # Every load of the kernel is one fixed element.
        ["v0 = new([1, 5, 1, 1])", "v1 = F.conv2d(paddle.erf(v0), new([1, 5, 1, 1]), None, 2, 1)"],
        # The image is empty, and the result is all padding.
        ["v0 = new([2, 16, 7, 0])", "v1 = F.conv2d(v0, new([16, 1, 3, 3]), None, 2, 2, 1, 16)"],
    ],
)
def test_graphs_that_a_long_run_found(lines, low_thresholds, guarded, next_tier):
    assert check(0, lines, [{}], next_tier)


def _batches():
    first, _, end = os.environ.get("OARLOCK_TEST_GRAPHS", "0:3").partition(":")
    return range(int(first), int(end))


@pytest.fixture
def guards(seed, request):
    """Two batches in three have guard pages. The third has the memory planner's overlapping blocks."""
    if seed % 3:
        request.getfixturevalue("guarded")


@pytest.mark.parametrize("seed", _batches())
def test_graphs_agree_with_the_reference(seed, thresholds, guards, next_tier):
    faults, judged = [], 0
    for graph in range(seed * BATCH, (seed + 1) * BATCH):
        print("graph", graph, flush=True)  # all that a crash would leave
        try:
            judged += check(graph, *generate(graph), next_tier)
        except Exception as error:
            error.add_note(f"In graph {graph}")
            faults.append(error)
    print("judged", judged)
    if faults:
        raise ExceptionGroup("graphs that went wrong", faults)
    assert judged >= 0.9 * BATCH
