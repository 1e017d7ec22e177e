"""What in-place functions and writes change in a program."""

import warnings

from kit import array, compare, paddle
from paddle import static

paddle.enable_static()


def run(function, dtype="float32"):
    """What the function gives, and then its operand and a view that was taken of that before."""
    with static.program_guard(static.Program(), static.Program()):
        x = static.data("x", [2, 2], dtype).clone()
        view = x.reshape([4])
        result = function(x)
        zero = (result.flatten()[0] != result.flatten()[0]).astype(dtype)  # so that the reads come after it
        results = [result, x + zero, view + zero]
        scale = 1 if dtype == "float32" else 10
        feed = {"x": array(2, 2, low=0.1 * scale, high=0.9 * scale, dtype=dtype)}
        return static.Executor().run(feed=feed, fetch_list=results)


def threes(dtype="float32"):
    return paddle.full([2, 2], 3, dtype)


def rows():
    return paddle.to_tensor([1, 0])


def assigned(x, index=0):
    x[index] = 5.0
    return x


def in_branch(x):
    return static.nn.cond(x.sum() > 0, lambda: x.exp_(), lambda: x + 1)


def warns(function):
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        run(function)
    return any("static" in str(x.message) for x in seen)


UNARY = """acos asin asinh atan atanh ceil cos cosh digamma erfinv exp flatten floor frac gammaln i0 lgamma
log log10 log1p log2 logical_not logit neg reciprocal round rsqrt sigmoid sin sinc sinh sqrt square t tan tanh
tril triu trunc"""
BINARY = """add divide equal floor_divide gammainc gammaincc greater_equal greater_than hypot less_equal
less_than logical_and logical_or logical_xor multiply not_equal subtract"""
BITS = "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift lcm remainder"

compare("\n".join(f"run(lambda x: x.{name}_())" for name in UNARY.split()))
compare("\n".join(f"run(lambda x: x.{name}_(threes()))" for name in BINARY.split()))
compare("\n".join(f"run(lambda x: x.{name}_(threes('int64')), 'int64')" for name in BITS.split()))
compare("""
    run(lambda x: x.clip_(max=0.05)), run(lambda x: x.scale_(2.0)), run(lambda x: x.pow_(2))
    run(lambda x: x.reshape_([4])), run(lambda x: x.unsqueeze_(0)), run(lambda x: x.transpose_([1, 0]))
    run(lambda x: x.cast_("float64")), run(lambda x: x.cumsum_(0)), run(lambda x: x.lerp_(threes(), 0.5))
    run(lambda x: x.masked_fill_(x > 0, 2.0)), run(lambda x: x.scatter_(rows(), threes()))
    run(lambda x: x.index_add_(rows(), 0, threes())), run(lambda x: x.index_put_([rows()], threes()))
    run(lambda x: x.put_along_axis_(rows().reshape([2, 1]), 9.0, 1))
    run(lambda x: x.index_put([rows()], threes()))
    run(F.softmax_), run(F.tanh_), run(lambda x: F.hardtanh_(x, 0.0, 0.05)), run(F.thresholded_relu_)
    run(lambda x: (F.relu_(y := -x), F.elu_(y), F.leaky_relu_(y), y)[-1])
    run(lambda x: (paddle.where_(x < 0, x, threes()), x)[-1]), run(lambda x: F.silu(x, inplace=True))
    run(assigned), run(lambda x: assigned(x, (0, 1))), run(lambda x: assigned(x[0]))
    run(lambda x: assigned(x.T))
    run(lambda x: assigned(x.flatten())), run(lambda x: assigned(x.unbind()[0]))
    run(lambda x: paddle.assign(threes(), x)), run(lambda x: paddle.assign(threes().flatten(), x.flatten()))
    run(lambda x: x.diagonal_scatter(threes()[0])), run(lambda x: x.select_scatter(threes()[0], 0, 1))
    run(in_branch), warns(lambda x: x.exp_()), warns(F.relu_), warns(lambda x: x.exp())
""")
