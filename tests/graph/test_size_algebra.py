import operator
import random

import pytest

from oarlock.graph import Dim, SizeScope, sizes
from oarlock.graph.sizes import UnknownSizeError

# Each is the operation on sizes, and the same on plain integers.
OPERATIONS = [
    *((f, f) for f in (operator.add, operator.sub, operator.mul)),
    (sizes.minimum, min),
    (sizes.maximum, max),
]
DIVISIONS = [(operator.floordiv,) * 2, (operator.mod,) * 2, (sizes.ceil_div, lambda a, b: -(-a // b))]
COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]


def expression(rng, depth):
    """A function of three sizes, and of whether they are plain integers."""
    if depth == 0:
        number, which = rng.randint(-4, 6), rng.randrange(4)
        return lambda values, plain: (*values, number)[which]
    left = expression(rng, depth - 1)
    if rng.random() < 0.6:
        pair, right = rng.choice(OPERATIONS), expression(rng, rng.randrange(depth))
        return lambda values, plain: pair[plain](left(values, plain), right(values, plain))
    pair, which, factor, offset = rng.choice(DIVISIONS), rng.randrange(4), rng.randint(1, 4), rng.randrange(2)
    return lambda values, plain: pair[plain](left(values, plain), (*values, 1)[which] * factor + offset)


def draw(rng):
    return [rng.randint(2, 12) for _ in range(3)]


@pytest.mark.parametrize("seed", range(10))
def test_expressions_evaluate_like_integers(seed):
    rng = random.Random(seed)
    for _ in range(60):
        function, examples, scope = expression(rng, 4), draw(rng), SizeScope()
        size = function([scope.symbol(example) for example in examples], False)
        assert sizes.example(size) == function(examples, True)
        evaluate = scope.evaluator([size])
        for values in (draw(rng) for _ in range(5)):
            assert evaluate(*values) == [function(values, True)], sizes.source(size)


@pytest.mark.parametrize("seed", range(5))
def test_guards_pass_exactly_the_sizes_that_compare_alike(seed):
    rng = random.Random(seed)
    for _ in range(60):
        left, right, compare = expression(rng, 2), expression(rng, 1), rng.choice(COMPARISONS)
        examples, scope = draw(rng), SizeScope()
        symbols = [scope.symbol(example) for example in examples]
        answer = compare(left(symbols, False), right(symbols, False))
        assert answer == compare(left(examples, True), right(examples, True))
        evaluate = scope.evaluator([])
        for values in (draw(rng) for _ in range(8)):
            alike = compare(left(values, True), right(values, True)) == answer
            assert (evaluate(*values) is not None) == alike, list(scope.guards)


def test_algebra_settles_what_it_can_without_guards():
    scope = SizeScope()
    n, m = scope.symbol(), scope.symbol()
    assert type(n - n) is int
    assert (n + m) * (n - m) == n * n - m * m
    assert (6 * n * m + 3 * m) // (3 * m) == 2 * n + 1
    assert 4 * n % 2 == 0
    assert ((n - 1) // 2 + 1 - 1) // 2 + 1 == (n + 3) // 4
    assert n + 1 > n
    assert hash(n * m + 1) == hash(1 + m * n)
    assert not scope.guards


def test_an_unknown_size_looks_like_minus_one_but_is_no_integer():
    n = SizeScope().symbol()
    assert str([n, 3]) == "[-1, 3]"
    assert [n, 3] == [-1, 3]
    assert not isinstance(n, int)
    assert isinstance(2 * n + 1, Dim)
    with pytest.raises(TypeError):
        0.5 * n


@pytest.mark.parametrize("use", [lambda n: range(n), lambda n: n > 3, lambda n: n == 3, lambda n: bool(n)])
def test_asking_for_an_unknown_size_names_the_line(use):
    with pytest.raises(UnknownSizeError) as error:
        use(SizeScope().symbol())
    assert str(error.value).startswith(f"{__file__}:{use.__code__.co_firstlineno}: ")


def test_cautious_comparisons_do_not_raise_on_unknown_sizes():
    n = SizeScope().symbol()
    assert sizes.maybe_equal(n, 3)
    assert not sizes.maybe_equal(n, n + 1)
    assert not sizes.surely_equal(n, 3)
    assert not sizes.surely_less(n, 3)
    assert sizes.surely_less(n, n + 1)


def test_a_missed_optimisation_adds_no_guard():
    scope = SizeScope()
    n, m = scope.symbol(4), scope.symbol(5)
    assert not sizes.alike(n, m)
    assert not sizes.alike(n, 4)
    assert sizes.alike(n, n)
    assert not scope.guards


def test_symbols_of_different_scopes_differ():
    assert SizeScope().symbol(4) != SizeScope().symbol(4)


def test_unknown_sizes_that_differ_by_one_are_different_keys():
    size = SizeScope().symbol()
    assert len({size - 1, size - 2, -size, -2 * size}) == 4
