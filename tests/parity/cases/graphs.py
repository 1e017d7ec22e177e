"""Messages on graphs, and segments."""

from kit import compare, given, paddle

geometric, incubate = paddle.geometric, paddle.incubate


def ids(*numbers):
    return given(numbers, "int64", grad=False)


def edges():
    """One of them is there twice."""
    return ids(0, 1, 2, 0, 0), ids(1, 1, 3, 3, 3)


compare("""
    [geometric.send_u_recv(x(4, 2), *edges(), way) for way in ("sum", "mean", "max", "min")]
    geometric.send_u_recv(x(4, 2), *edges(), out_size=6), geometric.send_u_recv(x(5), *edges(), "max", 4)
    geometric.send_u_recv(ints(4, 3, low=-9, high=9), *edges(), "mean")
    [geometric.send_ue_recv(x(4, 2), x(5, 2, low=1), *edges(), way) for way in ("add", "sub", "mul", "div")]
    geometric.send_ue_recv(x(4, 2, 1), x(5, 3), *edges(), "mul", "max")
    geometric.send_ue_recv(x(4), x(5), *edges())
    geometric.send_uv(x(4, 2), x(4, 1), *edges(), "mul"), geometric.send_uv(x(4), x(4), *edges())
    [getattr(geometric, f"segment_{way}")(x(4, 2), ids(0, 0, 2, 2)) for way in ("sum", "mean", "max", "min")]
    geometric.segment_max(given([1, 1, 0]), ids(0, 0, 0)), incubate.segment_mean(x(3), ids(1, 1, 1))
    incubate.graph_send_recv(x(4, 2), *edges(), "mean")
    raises(lambda: geometric.segment_sum(x(3), ids(1, 0, 1)).numpy())
    raises(lambda: geometric.send_u_recv(x(4), *edges(), "prod"))
""")
