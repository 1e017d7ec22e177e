from kit import compare, paddle

random = paddle.tensor.random


def kinds(*tensors):
    return [f"{tensor.dtype} {list(tensor.shape)} {tensor.stop_gradient}" for tensor in tensors]


def blank(dtype="float32"):
    return paddle.zeros([2, 3], dtype)


compare("""
    kinds(paddle.rand(2, 3), paddle.randn([2], "complex64"), paddle.uniform([], "complex128"))
    kinds(paddle.standard_normal([2], "float64", requires_grad=True), paddle.rand_like(x(2), dtype="float64"))
    kinds(paddle.normal(size=[2]), paddle.normal(1 + 1j, 1.0, [2]), paddle.normal(1, x(3, grad=False)))
    kinds(paddle.log_normal(shape=[2]), paddle.log_normal(x(2, dtype="float64", grad=False)))
    kinds(random.gaussian([2], dtype="float64"), random.gaussian_(blank()), blank("complex64").normal_())
    kinds(random.uniform_random_batch_size_like(blank(), [1, 5], input_dim_idx=1))
    kinds(paddle.randint(5), paddle.randint(0, 5, [], "int32"), paddle.randperm(3, "float32"))
    kinds(paddle.randint_like(blank(), 5), paddle.randint_like(blank(), 0, 2, "bool"))
    kinds(paddle.binomial(ints(2, dtype="int32"), x(3, 1, low=0, high=1)))
    kinds(paddle.poisson(x(2, low=0)), paddle.standard_gamma(x(2, low=1)))
    kinds(paddle.bernoulli(x(2, low=0, high=1)))
    kinds(paddle.multinomial(x(2, 3, low=1), 2), paddle.multinomial(x(3, low=1), 5, True))
    kinds(blank("float64").cauchy_(), blank().log_normal_(), blank("int32").random_(), x(2).exponential_())
    kinds(blank().geometric_(x(3, low=0.1, high=0.9, grad=False)))
    blank().bernoulli_(given([0, 1, 1], grad=False)), paddle.bernoulli(blank("float64"), p=1.0)
    blank().random_(-3, -2), blank().random_(1), blank().exponential_(2.0) > 0
    paddle.poisson(x(2) * 0), paddle.binomial(given([5.5, -1, 3, 3]), given([1, 0.5, 2, -1]))
    raises(lambda: x(2).cauchy_()), raises(lambda: paddle.multinomial(blank()))
""")
