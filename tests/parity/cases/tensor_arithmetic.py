from kit import compare

compare("""
    paddle.add(x(2, 3), x(3), alpha=2)
    paddle.divide(ints(6, low=-9, high=9), ints(6, low=1), rounding_mode="trunc")
    paddle.clip(x(3, 4), -1, 0.5)
    paddle.lerp(x(2, 3), x(2, 3), x(3, grad=False))
    paddle.scale(x(2, 3), 2.0, 1.0, bias_after_scale=False)
    paddle.round(x(7, grad=False), decimals=1)
    paddle.matmul(x(2, 4, 3), x(5, 4),
        transpose_x=True, transpose_y=True)
    paddle.isclose(given([1j, 2], "complex64", False), given([2j, 2], "complex64", False))
    paddle.isinf(given([complex(1, np.inf), 1j], "complex64", False))
    paddle.logsumexp(x(2, 0, grad=False), 1)
    raises(lambda: x(2, 3) + x(4))
    F.linear(x(4, 3), x(3)), F.linear(x(2, 4, 3), x(2, 3, 5), x(5))
    fixed(nn.Linear(3, 2))(x(4, 3))
""")
