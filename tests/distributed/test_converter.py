import itertools
import random

import ml_dtypes
import numpy as np
import pytest

from oarlock.paddle.distributed.auto_parallel.static.converter import Converter

DTYPES = [*"?bBhHiIlLefdFD", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn]


def layout(shape, mapping, group=None):
    group = list(range(np.prod(shape))) if group is None else group
    return {"process_shape": shape, "process_group": group, "dims_mapping": mapping}


def sliced(array, given):
    """By NumPy alone, in the order of the group."""
    pieces = []
    for place in np.ndindex(*given["process_shape"]):
        index = []
        for size, by in zip(array.shape, given["dims_mapping"]):
            width = size if by == -1 else -(-size // given["process_shape"][by])
            index.append(slice(None) if by == -1 else slice(place[by] * width, (place[by] + 1) * width))
        pieces.append(array[(*index, ...)])
    return pieces


def converted(pieces, old, new):
    return [Converter({"w": pieces}, {"w": old}, {"w": new}, x).convert()["w"] for x in new["process_group"]]


def facts(arrays):
    return [(x.dtype, x.shape, x.tobytes()) for x in arrays]


@pytest.mark.parametrize("dtype", DTYPES)
def test_any_layout_to_any_and_back(dtype):
    chance = random.Random(str(dtype))

    def any_layout(ndim):
        shape = [chance.randint(1, 4) for _ in range(chance.randint(1, 3))]
        mapping = chance.sample([*range(len(shape)), *[-1] * ndim], ndim)
        return layout(shape, mapping, chance.sample(range(100), int(np.prod(shape))))

    for _ in range(10):
        shape = [chance.choice([0, 1, 2, 3, 5, 8, 10]) for _ in range(chance.randint(0, 3))]
        data = chance.randbytes(int(np.prod(shape)) * np.dtype(dtype).itemsize)
        array, old, new = (
            np.frombuffer(data, dtype).reshape(shape),
            any_layout(len(shape)),
            any_layout(len(shape)),
        )
        assert facts(there := converted(sliced(array, old), old, new)) == facts(sliced(array, new))
        assert facts(converted(there, new, old)) == facts(sliced(array, old))


def test_ten_over_four():
    pieces = converted([np.arange(10)], layout([2], [-1]), layout([4], [0]))
    assert [x.tolist() for x in pieces] == [[0, 1, 2], [3, 4, 5], [6, 7, 8], [9]]


def test_the_rank_is_this_processs_by_default(monkeypatch):
    monkeypatch.setenv("PADDLE_TRAINER_ID", "1")
    assert Converter.slice_with_dist_attr(np.arange(4), layout([2], [0], [1, 0])).tolist() == [0, 1]
    assert Converter.merge_and_slice([np.arange(2)], layout([2], [-1]), layout([2], [-1])).tolist() == [0, 1]


SQUARE = np.zeros((2, 2), "float32")


@pytest.mark.parametrize(
    ("pieces", "old", "new", "problem"),
    [
        ([SQUARE, SQUARE.astype("uint16")], layout([2], [0, -1]), None, "different dtypes"),
        ([SQUARE, SQUARE + 1], layout([2], [-1, -1]), None, "rank 1's replica .* differs"),
        ([SQUARE] * 3, layout([2], [0, -1]), None, "3 pieces for 2 ranks"),
        ([SQUARE], layout([2], [0, -1]), None, "1 pieces for 2 ranks"),
        ([SQUARE, SQUARE[:, :1]], layout([2], [0, -1]), None, "do not line up on axis 1"),
        ([SQUARE] * 2, layout([2], [0, 0]), None, "distinct axes"),
        ([SQUARE] * 2, layout([2], [1, -1]), None, "distinct axes"),
        ([SQUARE] * 2, layout([2], [0]), None, "does not fit a tensor with 2 axes"),
        ([SQUARE] * 2, layout([2], [0, -1], [0, 1, 2]), None, "needs 2 distinct ranks"),
        ([SQUARE] * 2, {"process_shape": [2]}, None, "a layout needs"),
        (SQUARE, layout([2], [0, -1]), None, "a list of arrays"),
        ([SQUARE] * 2, layout([2], [0, -1]), layout([2], [-1, 0], [6, 7]), "rank 0 is not among"),
    ],
)
def test_bad_layouts_name_the_tensor(pieces, old, new, problem):
    with pytest.raises(ValueError, match=f"^Fail to convert tensor 'w'.*{problem}"):
        Converter({"w": pieces}, {"w": old}, {"w": new or layout([1], [-1, -1])}).convert()


def renamed(old, new, strict=False):
    whole = layout([1], [])
    tensors = {name: [np.array(name)] for name in old}
    found = Converter(tensors, dict.fromkeys(old, whole), dict.fromkeys(new, whole)).convert(strict)
    return {name: str(array) for name, array in found.items()}


@pytest.mark.filterwarnings("ignore:tensors")
@pytest.mark.parametrize(
    ("old", "new", "wanted"),
    [
        (["new_bias", "w_0"], ["w_1"], {"w_1": "w_0"}),
        (["fc_10_w", "fc_1_w"], ["fc_1_weight"], {"fc_1_weight": "fc_1_w"}),
        (["abc"], ["_x", "abc2"], {}),
        (["linear_0.w_0", "linear_0.b_0"], ["linear_1.w_0"], {"linear_1.w_0": "linear_0.w_0"}),
    ],
)
def test_prefixes_keep_to_words(old, new, wanted):
    assert renamed(old, new) == wanted
    assert renamed(old, new, strict=True) == {}


@pytest.mark.parametrize(("old", "new"), [(["t_0", "t_1"], ["t_2", "t_3"]), (["t_0"], ["t_2", "t_3"])])
def test_an_ambiguous_prefix_is_refused(old, new):
    with pytest.raises(ValueError, match=r"Fail to convert tensor 't_.*(any of|also matches)"):
        renamed(old, new)


def test_names_that_are_left_out_are_warned_of():
    whole = layout([1], [])
    converter = Converter({"stray": [SQUARE]}, {"old": whole, "both": whole}, {"new": whole, "both": whole})
    with pytest.warns(UserWarning, match="left out") as caught:
        assert converter.convert() == {}
    assert [str(x.message).split(" are ")[0] for x in caught] == [
        f"tensors ['{x}']" for x in ("new", "old", "both")
    ]
    with pytest.raises(ValueError, match="'pre_strategy' is None"):
        Converter({"w": [SQUARE]}, {}, {})
    with pytest.raises(TypeError, match="The type of 'tensors_dict' should be 'dict'"):
        Converter([SQUARE], {}, {})


@pytest.mark.parametrize("order", list(itertools.permutations(range(4)))[::5])
def test_merge_joins_pieces_in_any_order(order):
    whole, held = np.arange(20).reshape(4, 5), []
    blocks = [[rows, columns] for rows in ([0, 2], [2, 4]) for columns in ([0, 3], [3, 5])]
    for n in (*order, 0):
        Converter.merge(held, whole[tuple(slice(*span) for span in blocks[n])], blocks[n], [4, 5])
    assert len(held) == 1 and np.array_equal(held[0][0], whole) and held[0][1] == [[0, 4], [0, 5]]


def test_split_and_its_indices_agree_with_the_pieces():
    whole, given = np.arange(10).reshape(2, 5), layout([4, 2], [0, 1], [7, 6, 5, 4, 3, 2, 1, 0])
    arguments = whole.shape, given["dims_mapping"], given["process_shape"], given["process_group"]
    points = Converter._get_split_indices(*arguments)
    assert points == [[1, 2, 2], [3]]
    pieces = Converter.split(whole, points, 2)
    found = [pieces[Converter._get_sliced_index(rank, *arguments)] for rank in given["process_group"]]
    assert facts(found) == facts(sliced(whole, given))
