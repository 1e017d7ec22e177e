"""`paddle.text`'s decoder."""

from kit import array, compare, paddle


def decoded(lengths, with_ends):
    decoder = paddle.text.ViterbiDecoder(paddle.to_tensor(array(5, 5)), with_ends)
    return decoder(paddle.to_tensor(array(len(lengths), 6, 5)), paddle.to_tensor(lengths))


compare(
    """
    decoded([6, 3, 1, 5], True)
    decoded([6, 3, 1, 5], False)
    decoded([2, 4], True)
    decoded([1], True)
    """
)
