"""Jacobians, Hessians and their products with vectors."""

from kit import compare, np, paddle

jacobian, hessian, A = paddle.autograd.jacobian, paddle.autograd.hessian, paddle.incubate.autograd


def mixed(a):
    """Each output depends on every element of its own row."""
    return a.sin() * a.sum(-1, keepdim=True)


def whole(found):
    return [whole(x) for x in found] if isinstance(found, tuple) else (list(found.shape), found[:])


def blocks(rows):
    return np.block([[block.numpy() for block in row] for row in rows])


compare("""
    whole(jacobian(mixed(a := x(3))[:2], a))
    [(J := jacobian(mixed(a := x(3)), a))[1], J[-1, :2], J[::2, 0], J[2, 1], J[1:]]
    [(J := jacobian(mixed(a := x(3)), a)) + J, J * 2, J @ a, J.numpy(), J.sum(), np.array(J), J > 0]
    whole(jacobian([(a := x(3)) * (b := x()), mixed(a)[:2]], (a, b, x(2))))
    whole(jacobian(mixed(a := x(3)).sum(), [a]))
    whole(jacobian(x(2) * (a := x(2, grad=False)), a))
    [(J := jacobian(mixed(a := x(2, 3)), a, 0))[:], J[:, 1], J[1, 0:2, 1], J[0], J.shape]
    whole(jacobian(x(2, 3) * (a := x(2)).exp()[:, None], a, 0)), whole(jacobian(a * a, a, 0))
    [(J := jacobian(mixed(a := x(2, 3)).sum(1), a, 0)).shape, J[:, 0], J[:, 1:], J[1, 2]]
    raises(lambda: jacobian((a := x(2, 2)) * 2, a)), raises(lambda: jacobian((a := x(2, 2)) * 2, a, 1))
    whole(hessian(mixed(a := x(3)).sum(), a))
    blocks(hessian((mixed(a := x(2)) * (b := x(2)).sin()).sum(), (a, b)))
    whole(hessian(mixed(a := x(2, 3)).sum(1), a, 0)), whole(hessian((b := x(2)) ** 3, b, 0))
    whole(hessian((a := x(2)).sum(), a)), raises(lambda: hessian(a * a, a))
    A.vjp(mixed, x(2, 3), x(2, 3, grad=False))
    A.vjp(lambda a, b: [a * b, a.exp()], [a := x(3), a])
    A.vjp(lambda a, b: a * a, (x(2, grad=False), x(3)))
    A.jvp(mixed, x(2, 3), x(2, 3, grad=False))[1].detach()
    A.jvp(lambda a, b: (a * b, a.exp()), [x(3), x(3, grad=False)], [x(3, grad=False), x(3, grad=False)])
    A.jvp(paddle.tanh, [x(2)]), raises(lambda: A.jvp(mixed, x(3), x(2)))
    whole(A.Jacobian(lambda a, b: mixed(a) * b, [x(2, 3), x(3)]))
    (J := A.Jacobian(mixed, x(2, 3), is_batched=True)).shape, J[:, 1], J[:, :, 2], J[1, 0, 2]
    whole(A.Hessian(lambda a, b: (mixed(a) * b).sum(), [x(2, 2), x(2)]))
    whole(A.Hessian(lambda a: mixed(a).sum(1, keepdim=True), x(2, 3), True))
""")
