"""What overwrites a tensor gives its earlier values a gradient of zeros."""

from kit import compare, paddle


def gradient(write):
    x = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
    y = x * 2
    write(y)
    y.backward()
    return y.stop_gradient, x.grad


def weights():
    return paddle.to_tensor([3.0, 4.0], stop_gradient=False) * 2


compare("""
    gradient(lambda y: y.fill_(1)), gradient(lambda y: y.zero_()), gradient(lambda y: y.fill_(1).zero_())
    gradient(lambda y: y.uniform_()), gradient(lambda y: y.normal_()), gradient(lambda y: y.exponential_())
    gradient(lambda y: y.bernoulli_()), gradient(lambda y: y.cauchy_()), gradient(lambda y: y.geometric_(0.5))
    gradient(lambda y: y.log_normal_()), gradient(lambda y: y.random_(0, 3))
    gradient(lambda y: y.__setitem__(slice(None), 1))
    gradient(lambda y: y.__setitem__(..., paddle.ones([2])))
    gradient(lambda y: y.__setitem__(slice(None), weights())), gradient(lambda y: y.__setitem__(0, 1))
""")
