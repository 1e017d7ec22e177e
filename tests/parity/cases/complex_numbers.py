from kit import compare, x


def z(*shape, **options):
    return x(*shape, dtype="complex64", **options)


UNARY = """abs neg square sqrt exp expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh asinh
atanh tanh reciprocal real imag conj angle as_real view_as_real sum mean cumsum"""

compare("\n".join(f"paddle.{name}(z(2, 3))" for name in UNARY.split()))
compare("""
    paddle.complex(x(2, 3), x(3))
    paddle.complex(x(2, dtype="float64"), x(dtype="float64"))
    paddle.polar(x(2, 3), x(3))
    paddle.as_complex(x(3, 2))
    paddle.view_as_complex(x(2, dtype="float64"))
    paddle.sgn(z(4)), paddle.sgn(x(3)), paddle.sign(given([0, 3 + 4j], "complex64", grad=False))
    paddle.round(z(4, grad=False))
    paddle.isreal(given([1, 1j, 0], "complex64")), paddle.isreal(x(2)), paddle.isreal(ints(2))
    paddle.conj(x(3)), paddle.angle(x(4, grad=False))
    paddle.angle(given([0, -1, 1j], "complex64")), paddle.abs(given([0, 3 + 4j], "complex64"))
    [f(given([2, -2, 2j, -2j], "complex64", grad=False)) for f in (paddle.asin, paddle.acosh, paddle.sqrt)]
    z(2, 3) * z(3) + z(2, 1) / z(3) - z()
    z(3) * x(3) + x(3) / z(3)
    z(3) * (1 + 2j), 1j - x(3), 2 / z(2)
    z(3) ** 2, z(3) ** 2.5
    z(4, grad=False) % z(4, grad=False)
    # Paddle has wrong gradients for these.
    z(2, 3, grad=False).prod(1), z(3, grad=False) ** z(3, grad=False), z(4, grad=False).acosh()
    z(3).astype("complex128"), x(3).astype("complex64"), z(3).astype("float32")
    z(2, 3) @ z(3, 2)
    paddle.matmul(z(2, 3, 2), z(4, 3), True, True)
    z(3, grad=False) @ x(3, 2, grad=False)
    paddle.dot(z(3), z(3)), paddle.outer(z(2), z(3)), paddle.trace(z(3, 3))
    paddle.concat([z(2), z(3)])[1:4].flip(0)
    paddle.where(mask(3), z(3), z(3))
    [f(z(5), z(5)) for f in (paddle.less_than, paddle.less_equal, paddle.greater_than, paddle.not_equal)]
    given([1 + 1j, 1 + 3j], "complex64") >= given([1 + 2j, 1 + 2j], "complex64")
    F.sigmoid(z(3)), F.silu(z(3)), F.softplus(z(6), 1.5, 2), F.log_sigmoid(z(3)), F.hardswish(z(9) * 3)
    F.softsign(z(3, grad=False))
    paddle.linalg.norm(z(2, 3, grad=False)), paddle.linalg.vector_norm(z(2, 3), 3, 1)
""")
