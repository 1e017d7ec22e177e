"""The codes and scales of `weight_quantize`, which users store. Paddle's CPU build runs none of its kin."""

from kit import array, compare, np, paddle
from paddle.nn.quant import weight_quantize  # noqa: F401


def weights(*shape, dtype="float16"):
    """The second column is zeros, and in the third, every quotient is a half."""
    values = array(*shape)
    values[:, 1], values[:, 2], values[::64, 2] = 0, np.arange(shape[0]) % 6 - 2.5, 7
    return paddle.to_tensor(values).astype(dtype)


compare(
    """
    weight_quantize(weights(128, 32), arch=80)
    weight_quantize(weights(128, 32), arch=70)
    weight_quantize(weights(96, 32), arch=70)
    weight_quantize(weights(64, 48, dtype="bfloat16"), arch=75)
    weight_quantize(weights(192, 16), arch=90, group_size=64)
    weight_quantize(weights(192, 16, dtype="bfloat16"), arch=100, group_size=128)
    weight_quantize(weights(128, 32), arch=70, group_size=64)
    weight_quantize(weights(128, 32), "weight_only_int4", 80)
    weight_quantize(weights(128, 32, dtype="bfloat16"), "weight_only_int4", 70)
    weight_quantize(weights(128, 32), "weight_only_int4", 86, 64)
    weight_quantize(weights(320, 16), "weight_only_int4", 89, 128)
    weight_quantize(weights(128, 32), "weight_only_int4", 70, 128)
    weight_quantize(weights(64, 64), "llm.int8", 80)
    raises(lambda: weight_quantize(weights(64, 8), arch=80))
    raises(lambda: weight_quantize(weights(64, 16), arch=60))
    raises(lambda: weight_quantize(weights(64, 16), arch=80, group_size=32))
    """,
    tolerance=1e-6,
)
