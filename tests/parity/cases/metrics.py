"""paddle.metric."""

from kit import array, compare, ints, np, paddle

M = paddle.metric


def gathered(metric, *batches):
    """What the metric says after each batch, and after a reset."""
    seen = [metric.name()]
    for batch in batches:
        states = metric.compute(*batch)
        seen += [states, metric.update(*states) if isinstance(states, tuple) else metric.update(states)]
        seen.append(np.float32(metric.accumulate()))
    metric.reset()
    return [*seen, metric.accumulate()]


def chances(*shape):
    return array(*shape, low=0, high=1)


def scores(*shape):
    return paddle.to_tensor(chances(*shape))


def bits(*shape):
    return ints(*shape, high=2).numpy()


def counted(*arguments):
    counts = paddle.zeros([], "int32"), paddle.zeros([], "int32")
    return M.accuracy(*arguments, *counts), counts


compare("""
    gathered(M.Accuracy(), (scores(9, 3), ints(9, 1, high=3)), (scores(4, 3), ints(4, high=3, dtype="int32")))
    gathered(M.Accuracy((1, 3), "hit"), (scores(9, 5), ints(9)), (scores(2, 4, 5), ints(2, 4, 1)))
    gathered(M.Accuracy([2]), (scores(9, 5), F.one_hot(ints(9), 5)))
    gathered(M.Accuracy((1, 5)), (scores(9, 3), ints(9, high=3)))
    gathered(M.Accuracy(name="ties"), (paddle.ones([4, 3]), given([0, 1, 2, 0], "int64", grad=False)))
    gathered(M.Precision(), (chances(20), bits(20)), (np.array([0.5, 0.49, 1.5]), np.array([0, 1, 1])))
    gathered(M.Recall("found"), (chances(20), bits(20)), (np.array([0.5, 0.51]), np.array([1, 1])))
    gathered(M.Precision(), (scores(20), ints(20, high=2)), (chances(0), bits(0)))
    gathered(M.Auc(), (chances(30, 2), bits(30, 1)), (scores(9, 2), ints(9, 1, high=2)))
    gathered(M.Auc(num_thresholds=10), (chances(30, 2).round(1), bits(30)))
    gathered(M.Auc(), (chances(3, 2), np.ones(3)))
    M.accuracy(x(9, 4), ints(9, 1, high=4))
    M.accuracy(x(9, 4, dtype="float64"), ints(9, 1, high=4, dtype="int32"), k=2)
    M.accuracy(x(0, 4), ints(0, 1))
    counted(x(9, 4), ints(9, 1, high=4), 2)
    raises(lambda: M.accuracy(x(9, 4), ints(9, 1, high=4), k=5))
    raises(M.Metric)
""")
