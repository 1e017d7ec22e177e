from kit import compare, given, np

EDGES = [0.0, -0.0, 1, -1, -2.5, np.inf, -np.inf, np.nan]


def edges(function):
    return list(function(given(EDGES, grad=False)))


def in_place(name, target, *arguments):
    return getattr(target, name)(*arguments), target


compare("""
    paddle.lgamma(x(2, 3, low=-3, high=9)), paddle.gammaln(x(3, low=0.1)), paddle.lgamma(ints(3, low=1))
    paddle.digamma(x(2, 3, low=0.1, high=9)), x(3, dtype="float64").digamma(), paddle.digamma(ints(3, low=1))
    [paddle.polygamma(x(4, low=0.3), n) for n in (0, 1, 3)]
    paddle.polygamma(given([-1.5, -0.3]), 1), paddle.polygamma(given([-1.5, -0.3]), 2)
    paddle.multigammaln(x(2, 3, low=1.1, high=5), 3), paddle.multigammaln(x(low=1), 1)
    paddle.gammainc(x(4, low=0.2, grad=False), x(4, low=0.1))
    paddle.gammainc(given([1, 2], grad=False), given([0, 0]))
    paddle.gammaincc(x(2, 3, low=0.2, high=9, grad=False), x(2, 3, low=0.1, high=9))
    paddle.erfinv(x(2, 3, low=-1, high=1)), paddle.erfinv(given([1, -1], grad=False))
    paddle.i0(x(5)), paddle.i1(x(5)), paddle.i0e(x(5) * 50), paddle.i1e(x(5) * 9)
    paddle.i1(given([0])), paddle.i1e(given([0])), paddle.i0(ints(2)), paddle.i0(x(0, 2, grad=False))
    paddle.sinc(x(2, 3)), paddle.sinc(given([0, 0.002], "float64"))
    paddle.logit(x(5, low=0, high=1)), paddle.logit(given([0, 0.3, 0.8, 1.5]), eps=0.1)
    paddle.logaddexp(x(2, 3) * 100, x(3)), paddle.logaddexp(given([1]), given([1]))
    paddle.logaddexp(ints(2), ints(2))
    paddle.logaddexp(given([-np.inf, np.inf, np.nan, 1], grad=False), given([1, 1, 1, np.nan], grad=False))
    paddle.stanh(x(4)), paddle.stanh(x(4), 2, 0.5)
    paddle.frac(x(5) * 3), paddle.frac(ints(2))
    paddle.rad2deg(x(3)), paddle.deg2rad(x(3, dtype="float64")), paddle.rad2deg(ints(2))
    paddle.gcd(ints(4, 1, low=-60, high=60), ints(5, low=-60, high=60))
    [f(given([0, 0, 4, -6], "int32", False), given([0, -3, 0, 4], "int32", False))
        for f in (paddle.gcd, paddle.lcm)]
    paddle.lcm(ints(2, 3, low=-60, high=60), ints(low=2, high=60))
    [f(given([1, 2, np.nan, np.nan, 1]), given([1, 1, 1, np.nan, np.nan]))
        for f in (paddle.fmax, paddle.fmin)]
    paddle.fmax(x(2, 3), x(3)), paddle.fmin(ints(4), ints(4))
    paddle.heaviside(given([0, 2, -1, np.nan]), x(4)), paddle.heaviside(ints(5, low=-1, high=2), ints(1))
    paddle.frexp(x(5) * 100), paddle.frexp(given([0, 1, 8, 7.9999995, 1e-30], grad=False))
    paddle.ldexp(x(2, 3), x(3)), paddle.ldexp(x(3, dtype="float64"), ints(3)), paddle.ldexp(ints(2), ints(2))
    (paddle.nextafter(given([1, 1, 1]), given([2, 0, 1])) - 1) * 2.0**24
    paddle.copysign(x(2, 3), x(3)), paddle.copysign(x(3), -0.0), paddle.copysign(ints(3, low=1), -2.0)
    paddle.copysign(ints(4, low=-5), ints(4, low=-5)), paddle.copysign(given([0, 2]), given([-1, -np.nan]))
    paddle.hypot(x(2, 3), x(3, dtype="float64")), paddle.hypot(ints(3), ints(3))
    paddle.positive(x(2)), raises(lambda: paddle.positive(mask(2))), paddle.signbit(ints(4, low=-3))
    [edges(f) for f in (paddle.signbit, paddle.isposinf, paddle.isneginf)]
    [edges(f) for f in (paddle.lgamma, paddle.digamma, paddle.logit)]
    [in_place(f"{name}_", x(2, low=0.1, high=0.9, grad=False))
        for name in "lgamma gammaln digamma erfinv i0 sinc logit frac".split()]
    [in_place(f"{name}_", x(2, low=0.1, grad=False), x(2, low=0.1, grad=False))
        for name in "gammainc gammaincc ldexp copysign hypot".split()]
    [in_place(name, x(2, low=1, grad=False), 2) for name in ("polygamma_", "multigammaln_")]
    [in_place(name, ints(3, high=30), ints(3, high=30)) for name in ("gcd_", "lcm_")]
    raises(lambda: paddle.polygamma(x(2), -1)), raises(lambda: paddle.multigammaln(x(2), 0))
""")
