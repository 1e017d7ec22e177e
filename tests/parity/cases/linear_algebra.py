from kit import array, compare, given, np, paddle, x

L = paddle.linalg


def z(*shape, **options):
    return x(*shape, dtype="complex64", **options)


def plain(*shape):
    return x(*shape, grad=False)


def regular(*shape, dtype="float32", grad=True):
    """Well conditioned, and in need of pivoting."""
    return given(array(*shape, dtype=dtype) + 5 * np.roll(np.eye(*shape[-2:]), 1, 0), dtype, grad)


def dominant(*shape, dtype="float32", grad=True):
    return given(array(*shape, dtype=dtype) + 5 * np.eye(*shape[-2:]), dtype, grad)


def gram(a):
    return a @ a.mT.conj()


def sizes(results):
    """Without the signs and phases, which are free."""
    return [y.abs() for y in results]


compare("""
    L.cholesky(gram(regular(2, 3, 3)))
    gram(regular(3, 3)).cholesky(True)
    L.cholesky_solve(x(2, 3, 2), dominant(3, 3).tril())
    L.cholesky_solve(x(3, 2), dominant(3, 3).triu(), True)
    L.cholesky_inverse(dominant(3, 3).tril()), L.cholesky_inverse(dominant(3, 3).triu(), True)
    L.triangular_solve(dominant(2, 3, 3).triu(), x(3, 2))
    L.triangular_solve(dominant(3, 3, grad=False), x(2, 3, 2), False, True)
    L.triangular_solve(plain(3, 3), x(3, 2), True, False, True)
    L.triangular_solve(dominant(3, 3, dtype="complex64", grad=False), z(3, 2), False)
    L.solve(regular(2, 3, 3), x(3, 2))
    L.solve(regular(3, 3, 3), x(3, 3)), L.solve(regular(3, 3), x(3))
    L.solve(A=regular(3, 3), B=x(2, 3), left=False)
    L.inv(regular(2, 3, 3)), paddle.inverse(regular(3, 3, dtype="complex64"))
    L.det(regular(2, 3, 3)), L.det(regular(3, 3, dtype="complex64"))
    L.slogdet(regular(2, 3, 3)), L.slogdet(x(2, 2, dtype="float64"))
    L.slogdet(z(3, 3, grad=False)), L.slogdet(paddle.ones([2, 2]))
    L.lu(regular(2, 3, 3), get_infos=True), L.lu(paddle.ones([2, 2]), get_infos=True)
    L.lu_unpack(*L.lu(regular(4, 3)))[1:], L.lu_unpack(*L.lu(regular(2, 2, 4)))[1:]
    L.lu_unpack(*L.lu(z(4, 3, grad=False)))
    L.lu_solve(x(2, 3, 2), *L.lu(regular(3, 3, grad=False)))
    [L.lu_solve(z(3, 2, grad=False), *L.lu(z(3, 3, grad=False)), trans) for trans in "NT"]
    L.qr(regular(2, 4, 3)), L.qr(regular(3, 4)), L.qr(regular(3, 3, dtype="complex64"))
    L.qr(plain(4, 2), "complete"), L.qr(plain(4, 2), "r")
    L.svd(regular(2, 4, 3))
    L.svd(x(2, 3))
    L.svd(plain(4, 2), True)
    sizes(L.svd(z(3, 2)))
    L.svdvals(x(2, 3, 4))
    L.eigh(gram(x(3, 3)))
    L.eigh(plain(3, 3), "U")
    sizes(L.eigh(gram(z(3, 3))))
    paddle.eigvalsh(gram(x(3, 3))), L.eigvalsh(z(3, 3, grad=False), "U")
    sizes(L.eig(x(3, 3)))
    L.eig(z(3, 3, grad=False)), L.eigvals(x(9, 3, 3, dtype="float64", grad=False))
    L.householder_product(plain(2, 4, 3), plain(2, 2))
    L.householder_product(z(3, 3, grad=False), z(3, grad=False))
    L.ormqr(plain(3, 3), plain(3), x(3, 2)), L.ormqr(plain(3, 2), plain(2), x(2, 2))
    L.ormqr(plain(3, 3), plain(3), x(2, 3), False, True)
    L.ormqr(plain(2, 3, 2), plain(2, 2), x(2, 3, 2), True, True)
    L.pinv(x(2, 4, 2)), L.pinv(x(2, 3))
    L.pinv(gram(regular(3, 3)), hermitian=True), L.pinv(paddle.ones([3, 2]), 1e-5)
    L.matrix_rank(x(2, 3, 4)), L.matrix_rank(paddle.ones([3, 3]), hermitian=True), L.matrix_rank(x(0, 3))
    L.matrix_rank(x(2, 3, 3), given([0.01, 2])), L.matrix_rank(x(3, 3), 1.5), L.matrix_rank(z(3, 3), rtol=0.5)
    [L.matrix_rank(given(np.diag([1, 1e-9])), atol=atol) for atol in (0.0, 1e-12, given(1e-12))]
    [L.lstsq(plain(2, 4, 2), plain(2, 4, 1), driver=d) for d in (None, "gels", "gelsd")]
    L.lstsq(plain(2, 4), plain(2, 2), driver="gelss")
    L.lstsq(paddle.ones([4, 2]), plain(4, 1), 1e-3, "gelsd")
    sizes(L.svd_lowrank(plain(5, 2) @ plain(2, 4), 2))
    L.svd_lowrank(plain(2, 3, 4), M=plain(2, 1, 4))[1]
    sizes(L.pca_lowrank(plain(5, 3)))
    [L.matrix_power(regular(2, 3, 3), n) for n in (-2, 0, 1, 5)]
    L.matrix_exp(plain(2, 3, 3) * 3), L.matrix_exp(plain())
    [L.matrix_norm(x(2, 3, 4), p) for p in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)]
    [L.matrix_norm(x(2, 3, 4), p, [2, 0], True) for p in ("fro", "nuc", 1, 2, np.inf)]
    [L.norm(x(3, 2), p) for p in (None, "fro", "nuc", 1, 2, 3.5, np.inf, -np.inf)]
    [L.norm(x(2, 3, 2), p, [0, 1]) for p in (None, "fro", 1, -2)]
    L.norm(x(2, 3), "fro", 1, True), L.norm(x(2, 3), dtype="float64"), L.norm(plain(0, 2), np.inf, 0)
    L.vector_norm(x(2, 3, 2), -1.5, [0, 2]), L.vector_norm(given([0, 2, -1], grad=False), 0)
    [L.cond(regular(2, 3, 3), p) for p in (None, -2, "fro", "nuc", 1, -np.inf)]
    [paddle.dist(x(2, 3), x(3), p) for p in (2, 1, 0, 3, np.inf)]
    [paddle.cdist(x(2, 3, 4), x(2, 4), p) for p in (2.0, 1.0, np.inf)]
    paddle.cdist(x(26, 2), x(3, 2)), paddle.cdist(x(2, 2), x(3, 2), compute_mode="use_mm_for_euclid_dist")
    paddle.pdist(x(4, 3)), paddle.pdist(x(3, 2), 1.0), paddle.pdist(plain(1, 2))
    L.cov(x(3, 5)), L.cov(x(5, 2), False, False), L.cov(x(4))
    L.cov(x(2, 4), fweights=ints(4, low=1), aweights=x(4, low=0.5))
    L.corrcoef(x(3, 5)), L.corrcoef(x(5, 2), False)
    paddle.inner(x(2, 3), x(4, 2, 3)), paddle.inner(x(3), x(3)), paddle.inner(x(1, 1), x(2, 1))
    paddle.kron(x(2, 3), x(2, 2)), paddle.kron(x(2), x(2, 1, 3)), paddle.kron(z(2), z(2))
    paddle.cross(x(3, 3), x(3, 3)), L.cross(x(2, 3), x(2, 3), -1), paddle.cross(ints(3), ints(3))
    paddle.vecdot(x(2, 3), x(3)), L.vecdot(z(2, 3), z(2, 3), 0)
    paddle.matrix_transpose(x(2, 3, 4)), L.diagonal(x(3, 3), 1)
    paddle.baddbmm(x(2, 1, 2), x(2, 3, 4), x(2, 4, 2), 0.5, 2.0)
    paddle.addmm(given([[np.nan]], grad=False), x(1, 2), x(2, 1), 0.0)
    [paddle.tensordot(x(2, 3), x(2, 3), axes) for axes in (2, 0, [], [-1], [[0], []], [[1]])]
    paddle.tensordot(x(2, 3, 4), x(3, 2, 4), [[0, 1, 2], [1, 0]]), paddle.tensordot(x(2, 3), x(2, 1), [1])
    paddle.tensordot(x(2, 3), x(3, 4), paddle.to_tensor([[1], [0]]))
    L.multi_dot([x(3), x(3, 2), x(2, 4), x(4)]), L.multi_dot([x(2, 3), x(3, 4), x(4, 1)])
    [raises(lambda: f(paddle.ones([2, 2]))) for f in (L.inv, L.cholesky, lambda a: L.solve(a, a), L.det)]
    [raises(lambda: f(x(2, 3))) for f in (L.inv, L.cholesky, L.det, L.slogdet, L.eigh, L.eig, L.svd)]
    raises(lambda: L.cov(x(2, 3), fweights=given([1, -1, 1]))), raises(lambda: L.norm(x(2, 2), 3, [0, 1]))
""")
