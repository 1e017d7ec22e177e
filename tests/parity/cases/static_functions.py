import paddle
from kit import array, compare
from paddle import static

paddle.enable_static()


def run(function, *arrays):
    """What a program that is made of the function gives for these inputs."""
    with static.program_guard(static.Program(), static.Program()):
        inputs = [static.data(f"x{n}", x.shape, x.dtype.name) for n, x in enumerate(arrays)]
        feed = {f"x{n}": x for n, x in enumerate(arrays)}
        return static.Executor().run(feed=feed, fetch_list=list(function(*inputs)))


def labels(rows, classes=2):
    return array(rows, 1, low=0, high=classes, dtype="int64")


def with_own_gradient(x, y):
    x.stop_gradient = y.stop_gradient = False
    results = static.nn.static_pylayer(lambda a, b: [a * b, a + b], [x, y], lambda p, s: [p * 2, p - s * 3])
    return *results, *static.gradients((results[0] * x + results[1]).sum(), [x, y])


compare("""
    run(lambda *given: [static.accuracy(*given, 2)], array(9, 4), labels(9, 4))
    run(static.auc, array(30, 2, low=0, high=1), labels(30))
    run(lambda *given: static.auc(*given, num_thresholds=4), array(30, 1, low=0, high=1), labels(30))
    run(static.auc, array(5, 2, low=0, high=1), labels(5, 1))
    run(lambda x, y, tag: static.auc(x, y, ins_tag_weight=tag), array(9, 2, low=0, high=1), labels(9),
        np.zeros((9, 1), "float32"))
    run(with_own_gradient, array(3), array(3))
""")
