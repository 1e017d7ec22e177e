from kit import compare, np, paddle

at = np.s_


def put(whole, index, value):
    whole = whole.clone()
    whole[index] = value
    return whole


def put_through(whole, index, value):
    whole = whole.clone()
    whole[index][0] = value
    return whole


def one(number):
    """A 0-d integer tensor that has yet to be computed."""
    return paddle.to_tensor(float(number)).astype("int64")


compare("""
    # integers go first, and do not part the lists
    ints(2, 3, 4)[0, :, [1, 2]], ints(2, 3, 4, 2)[:, [0, 1], :, 1], ints(2, 3, 4, 2)[:, [0, 1], 0, [1, 0]]
    x(2, 3, 4)[[0, 1], :, [3, 3]], x(2, 3)[ints(2, 1, high=2), ints(2, high=3, dtype="int32")]
    x(2, 3, 4)[one(1), :, [1, 2]], x(2, 3)[:, one(-1)], ints(2, 3)[np.array(1), one(2)]
    ints(2, 3)[ints(1, high=2)], ints(2, 3)[one(1) : one(2), :: one(2)], ints(2, 3)[[one(1), one(0)]]
    ints(2, 3)[(0, 1), (1, 2)], ints(2, 3)[range(2), [1, 2]], ints(2, 3)[[[0, 1], [1, 0]]]
    ints(2, 3)[:, ::-1][[1], ::2], ints(2, 3)[:, 2:-9:-1], ints(2, 3)[:, 5:], ints(2, 3)[None, ..., None]

    # masks
    x(2, 3, 2)[mask(2, 3), 1], x(2, 3)[:, [True, False, True]], ints(2, 3)[array(2, 3) > 0]
    ints(2, 3)[True], ints(2, 3)[False], ints(2, 3)[[True, False], [2]], ints(2, 3)[paddle.where(mask(2, 3))]
    ints(2, 3)[[]], ints(0, 3)[:, [1]], ints(0, 3)[mask(0)]

    # writes
    put(x(2, 3), 0, x(1, 1, 3)), put(x(2, 3), at[:, ::-1], x(3)), put(ints(2, 3), at[:, None, 0], ints(2, 1))
    put(ints(2, 3), 0, 1.7), put(ints(2, 3), 0, array(3)), put(mask(2, 3), 0, 2)
    put(x(2, 3), mask(2, 3), 0), put(ints(2, 3), at[:, [True, False, True]], ints(2, 1))
    put(x(2, 3), at[[0, 1], [1, 2]], x(2)), put(ints(2, 3, 2), at[0, :, [1, 0]], ints(3, 2))
    put(x(2, 3), one(1), x(3)), put(ints(2, 3), at[one(-1), [1, 2]], ints(2))
    [put_through(ints(2, 3), index, 9) for index in (1, one(1), np.array(1), [1], ints(1, high=2))]
""")
