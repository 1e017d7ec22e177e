from kit import compare


def after_writing(whole, part_of):
    part_of(whole)[...] = -1
    return whole


compare("""
    # making
    paddle.range(1, 4, 0.5), paddle.range(5), paddle.range(5, 0, -2, "int32")
    paddle.logspace(0, 3, 4), paddle.logspace(0, 3, 3, 2, "int32"), paddle.logspace(x(grad=False), 2, 1)
    paddle.asarray([1, 2]), paddle.asarray(array(2), dtype="float64", requires_grad=True).stop_gradient
    paddle.as_tensor([1.0], None, None, True).stop_gradient
    paddle.tril_indices(4, 3, -1, "int32"), paddle.triu_indices(3), paddle.triu_indices(2, 4, 1)
    paddle.vander(x(3)), paddle.vander(given([0, 2]), 4, True), paddle.vander(ints(2), 0)
    paddle.is_empty(x(2, 0)), x(1).is_empty(), paddle.tolist(ints(2, 2))
    paddle.broadcast_shapes([2, 1], [3], [1, 1, 1]), paddle.broadcast_shapes()
    paddle.arange(2.5, dtype="int64"), paddle.arange(-1.5, 4, 1.5, "int32"), paddle.linspace(0, 1, 3.0)
    paddle.assign(1.5), paddle.assign([[1, 2.5]]), paddle.assign(True), paddle.assign([x(), x()]).shape

    # diagonals
    paddle.diag_embed(x(2, 3, grad=False)), paddle.diag_embed(x(2, 2, grad=False), -1, 2, 0)
    paddle.diag_embed([1, 2], 1), paddle.diagflat(ints(2, 2), -1), paddle.diag(x(2), 1, 7)
    paddle.block_diag([x(), x(2), x(2, 3), x(0)])
    (x(3, 4) * 1).fill_diagonal_(9, 1), ints(2, 2, 2).fill_diagonal_(9)
    ints(8, 3).fill_diagonal_(9, wrap=True), ints(7, 3).fill_diagonal_(9, -1)
    x(2, 3, 4).fill_diagonal_tensor(x(3, 2, grad=False), 1, 0, 2)
    ints(3, 3).fill_diagonal_tensor_(ints(3))
    paddle.diagonal_scatter(x(3, 4), x(2, grad=False), -1), paddle.diagonal(x(2, 3, 4), dim1=1, dim2=2)

    # joining and splitting
    paddle.atleast_1d(x()), paddle.atleast_2d(x(2), 1.5), paddle.atleast_3d([x(2), x(2, 3), x(1, 2, 1, 2)])
    paddle.hstack([x(), x(2)]), paddle.hstack([x(2, 1), x(2, 2)]), paddle.vstack([x(2), x(2, 2)])
    paddle.dstack([x(2), x(1, 2)]), paddle.column_stack([x(2), x(2, 2)]), paddle.row_stack([x(), x()])
    paddle.tensor_split(x(7), 3), paddle.tensor_split(ints(2, 7), [2, 1, -1, 9], 1)
    paddle.tensor_split(ints(2), sections=3), paddle.tensor_split(input=ints(4), indices=[1], dim=0)
    paddle.hsplit(x(5), 2), paddle.hsplit(x(2, 3), [1]), paddle.vsplit(x(3, 1), 2)
    paddle.dsplit(x(1, 2, 2), 2)
    raises(lambda: paddle.vsplit(x(4), 2)), raises(lambda: paddle.tensor_split(x(4), 0))
    x(2, 4).split_with_sizes([1, 3], 1)
    after_writing(ints(4), lambda t: t.split_with_sizes([1, 3])[1])
    after_writing(ints(4), lambda t: t.tensor_split(2)[1])
    paddle.cartesian_prod([x(2), x(3), x(1)]), paddle.cartesian_prod([x(2)])
    paddle.combinations(x(4)), paddle.combinations(x(2), 3, True)
    paddle.combinations(ints(3), 0), paddle.combinations(ints(3), 4), paddle.combinations(ints(3), 1)
    paddle.unflatten(input=x(6), dim=0, sizes=[2, 3])

    # regions
    paddle.crop(x(3, 4), [-1, 2], [1, 1]), paddle.crop(ints(3, 3), given([2, 1], "int32", False))
    raises(lambda: paddle.crop(x(3), [3], [1]))
    [paddle.rot90(x(2, 3), k) for k in (0, 1, 2, -1)], paddle.rot90(x(2, 1, 3), 5, [-1, 0])
    x(2, 7).unfold(1, 2, 3), ints(4, 2).unfold(dimension=0, size=3, step=1)
    raises(lambda: x(3).unfold(0, 4, 1))
    paddle.as_strided(x(2, 4), [2, 2], [1, 4]), paddle.as_strided(ints(9), [3, 2], [2, 1], 16)
    paddle.as_strided(ints(3, 3, high=99)[1:].T, [2, 2], [1, 2])
    paddle.slice_scatter(x(3, 5), x(2, 3), [0, 1], [1, 0], [3, 5], [1, 2])
    paddle.select_scatter(x(2, 3, 2), x(2, 2), 1, -1)
    ints(2, 2).view("int32"), ints(2, 4, dtype="uint8").view(dtype=paddle.int16), x(grad=False).view("int32")
    x(2).view("float32"), x(2, 3).view(size=[3, 2])

    # reading by index
    paddle.take(x(2, 3), ints(2, 2, low=-6, high=6))
    [paddle.take(x(2, 3), ints(5, low=-9, high=9, dtype="int32"), way) for way in ("wrap", "clip")]
    paddle.multiplex([x(3, 2), x(3, 2)], ints(3, 1, high=2, dtype="int32"))
    paddle.shard_index(ints(5, 1, high=9), 9, 2, 1, -7)
    raises(lambda: paddle.shard_index(ints(2, 1, low=9, high=12), 9, 2, 1))
    x(2, 3).gather(1, ints(2, 2, high=3)), paddle.gather(input=x(2, 3), dim=0, index=ints(1, 2, high=2))
    x(2, 3).gather(1, index=ints(1, 2, high=3)), x(2, 3).index_select(1, index=ints(2, high=3))

    # writing by index
    paddle.masked_scatter(x(3, 4), mask(4), x(4, 3)), ints(2, 3).masked_scatter_(mask(2, 3), ints(6))
    raises(lambda: paddle.masked_scatter(x(3), paddle.ones([3], "bool"), x(1)))
    paddle.index_fill(x(3, 4), given([3, 0], "int64", False), 1, x())
    ints(3, 2).index_fill_(ints(1, high=3), 0, 9)
    x(2, 3).index_add(1, ints(4, high=3), x(2, 4), alpha=2)
    x(2, 3).index_add(dim=0, index=ints(1, high=2), source=x(1, 3))
    [paddle.put_along_axis(x(2, 4), ints(2, 4, high=3), x(2, 4), 1, way)
        for way in ("mul", "mean", "amax", "amin")]
    [paddle.put_along_axis(x(2, 4), ints(2, 4, high=3), x(2, 4), 1, way, False)
        for way in ("add", "multiply", "mean", "amax", "amin")]
    paddle.put_along_axis(given([[5, 2, 3]]), given([[0, 0, 1]], "int64", False),
        given([[5, 5, 1]]), 1, "amax")
    [paddle.put_along_axis(ints(3, 2), ints(3, 1, high=2), ints(3, 2, low=-9), 0, way)
        for way in ("mean", "amin")]
    paddle.put_along_axis(x(2, 3), ints(1, 1, high=3), 2.0, 1, "mul")
    [paddle.scatter_reduce(x(3, 3), 0, ints(2, 2, high=3), x(2, 2), way) for way in ("sum", "prod", "amax")]
    paddle.scatter_add(x(2, 3), 1, ints(2, 2, high=3), x(2, 2))
    ints(2, 3).scatter_add_(0, ints(1, 2, high=2), ints(2, 3))
    x(2, 3).scatter(1, ints(2, 1, high=3), x(2, 1)), ints(2, 3).scatter_(1, ints(2, 1, high=3), 9)
    paddle.scatter(input=ints(2, 3), dim=1, index=ints(2, 2, high=3), value=9, reduce="add")
    (lambda out: (paddle.bitwise_and(ints(3), ints(3), out), out))(ints(3))[0]
""")
