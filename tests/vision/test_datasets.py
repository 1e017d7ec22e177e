import gzip
import hashlib
import io
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from PIL import Image

from oarlock import paddle
from oarlock.paddle._core import image_backend
from oarlock.paddle.dataset import common
from oarlock.paddle.vision import datasets
from oarlock.paddle.vision.datasets import _published

DIGITS = np.random.default_rng(0).integers(0, 256, (3, 28, 28), "uint8")
COLOURS = np.random.default_rng(1).integers(0, 256, (2, 32, 32, 3), "uint8")
VOC = "VOCdevkit/VOC2012"


def idx(array):
    return gzip.compress(
        bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
    )


def png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "png")
    return file.getvalue()


class Python2Pickler(pickle._Pickler):
    """Writes bytes as Python 2 wrote its strings, as in the published batches."""

    dispatch = pickle._Pickler.dispatch | {
        bytes: lambda self, body: self.write(pickle.BINSTRING + len(body).to_bytes(4, "little") + body)
    }


def batch(key, labels, pickler=Python2Pickler):
    fields = {b"data": COLOURS.transpose(0, 3, 1, 2).reshape(2, -1), key: labels}
    pickler(file := io.BytesIO(), 2).dump(fields)
    return file.getvalue()


def assert_equal(found, wanted, dtype):
    np.testing.assert_array_equal(found, np.array(wanted, dtype), strict=True)


@pytest.fixture
def mnist_files(tmp_path):
    (tmp_path / "images").write_bytes(idx(DIGITS))
    (tmp_path / "labels").write_bytes(idx(np.uint8([7, 8, 9])))
    return tmp_path / "images", tmp_path / "labels"


def test_mnist_gives_images_or_arrays(mnist_files):
    picture, label = datasets.MNIST(*mnist_files)[1]
    assert picture.mode == "L"
    assert_equal(picture, DIGITS[1], "uint8")
    assert_equal(label, [8], "int64")
    arrays = datasets.FashionMNIST(*mnist_files, "TEST", lambda x: x.astype("float64") + 1, backend="cv2")
    assert_equal([x for x, _ in arrays], DIGITS + 1.0, "float32")


def test_mnist_is_downloaded_to_the_cache_and_found_there(mnist_files, server, monkeypatch):
    with pytest.raises(FileNotFoundError, match=r"MNIST: .*mnist/train-images-idx3-ubyte\.gz does not exist"):
        datasets.MNIST(download=False)
    for part, path in zip(["IMAGE", "LABEL"], mnist_files):
        server.files[path.name] = path.read_bytes()
        monkeypatch.setattr(datasets.MNIST, f"TEST_{part}_URL", server.url + path.name)
        monkeypatch.setattr(datasets.MNIST, f"TEST_{part}_MD5", hashlib.md5(path.read_bytes()).hexdigest())
    assert [len(datasets.MNIST(mode="test", download=allowed)) for allowed in (True, True, False)] == [3] * 3
    assert server.requests == sorted(os.listdir(Path(common.DATA_HOME, "mnist"))) == ["images", "labels"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"plain text", "Not a gzipped"),
        (idx(DIGITS)[:-99], "ended before"),
        (idx(DIGITS[0]), "with 3 axes"),
        (gzip.compress(gzip.decompress(idx(DIGITS))[:-1]), "does not hold the 2352 bytes"),
        (gzip.compress(gzip.decompress(idx(DIGITS)) + b"more"), "does not hold the 2352 bytes"),
        (gzip.compress(bytes([0, 0, 8, 3]) + bytes([0, 1, 0, 0]) * 3), "the limit is"),
        (gzip.compress(bytes([0, 0, 8, 3, 255]) + bytes(11)), "more than 16777216 samples"),
        (idx(DIGITS[:2]), "2 images but 3 labels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_mnist_is_refused(body, cause, mnist_files):
    mnist_files[0].write_bytes(body)
    with pytest.raises(ValueError, match=f"MNIST: .*{cause}"):
        datasets.MNIST(*mnist_files)


def test_cifar_reads_its_batches_in_order(archive):
    batches = {"data_batch_2": [3, 4], "data_batch_1": [1, 2], "test_batch": [5, 6]}
    path = archive("c.tgz", {f"c/{name}": batch(b"labels", labels) for name, labels in batches.items()})
    assert_equal([label for _, label in datasets.Cifar10(path)], [1, 2, 3, 4], "int64")
    assert_equal(datasets.Cifar10(path, "test")[1][0], COLOURS[1], "uint8")
    path = archive("d.tgz", {"d/train": batch(b"fine_labels", [98, 99], pickle.Pickler)})
    pixels, label = datasets.Cifar100(path, backend="cv2")[1]
    assert_equal(pixels, COLOURS[1], "float32")
    assert_equal(label, 99, "int64")


@pytest.mark.parametrize(
    ("name", "body", "cause"),
    [
        ("data_batch_1", pickle.dumps(print), "could run code"),
        ("data_batch_1", pickle.dumps([1]), "is a list"),
        ("data_batch_1", batch(b"labels", [1, 2])[:-50], "cut short"),
        ("data_batch_1", batch(b"labels", [1]), "cannot reshape"),
        ("data_batch_1", batch(b"labels", [1, "x"]), "labels are not"),
        ("data_batch_1", pickle.dumps({"data": [[0] * 3072] * 2, "labels": [1, 2]}), "not an array"),
        ("data_batch_1", batch(b"other", [1, 2]), "lacks 'labels'"),
        ("other", b"", "lacks 'data_batch'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_cifar_is_refused(name, body, cause, archive):
    with pytest.raises(ValueError, match=f"Cifar10: cannot read .*{cause}"):
        datasets.Cifar10(archive("c.tgz", {name: body}))


def test_flowers(archive, tmp_path):
    photographs = archive("f.tgz", {f"jpg/image_0000{n + 1}.jpg": png(COLOURS[n]) for n in range(2)})
    scipy.io.savemat(labels := tmp_path / "l.mat", {"labels": np.uint8([[7, 8]])}, do_compression=True)
    scipy.io.savemat(sets := tmp_path / "s.mat", {"tstid": np.uint16([[2]]), "trnid": np.uint16([[1]])})
    for mode, number in [("train", 1), ("test", 0)]:
        ((pixels, label),) = datasets.Flowers(photographs, labels, sets, mode, backend="cv2")
        assert_equal(pixels, COLOURS[number], "float32")
        assert_equal(label, [7 + number], "int64")
    with pytest.raises(ValueError, match=r"Flowers: cannot read .*s\.mat: it lacks 'valid'"):
        datasets.Flowers(photographs, labels, sets, "valid")
    body = bytearray(sets.read_bytes())
    body[body.index(b"tstid") + 8] = 255  # no type of number; SciPy's reader crashes on it
    sets.write_bytes(body)
    with pytest.raises(ValueError, match="'tstid' is not a matrix of real numbers"):
        datasets.Flowers(photographs, labels, sets)
    labels.write_bytes(b"")
    with pytest.raises(ValueError, match=r"Flowers: cannot read .*l\.mat"):
        datasets.Flowers(photographs, labels, sets)


def test_voc_is_read_by_several_workers(archive):
    files = {"ImageSets/Segmentation/trainval.txt": b"0\n1\n", "ImageSets/Segmentation/val.txt": b"absent\n"}
    for n, pixels in enumerate(COLOURS):
        files |= {f"JPEGImages/{n}.jpg": png(pixels), f"SegmentationClass/{n}.png": png(pixels[..., 0])}
    path = archive("v.tar", {f"{VOC}/{name}": body for name, body in files.items()})
    assert [part.mode for part in datasets.VOC2012(path)[0]] == ["RGB", "L"]
    batches = list(paddle.io.DataLoader(datasets.VOC2012(path, backend="cv2"), num_workers=2))
    assert_equal([x.numpy()[0] for x, _ in batches], COLOURS, "float32")
    assert_equal([y.numpy()[0] for _, y in batches], COLOURS[..., 0], "float32")
    with pytest.raises(ValueError, match=r"VOC2012: cannot read .*lacks .*absent\.jpg"):
        datasets.VOC2012(path, "valid")[0]


@pytest.fixture
def folder(tmp_path):
    for name in ("b/z.PNG", "b/deep/a.png", "b/y.txt", "a/k.png", "top.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(png(COLOURS[0]))
    (tmp_path / "empty").mkdir()
    return tmp_path


def test_folders(folder):
    classes = datasets.DatasetFolder(folder, os.path.basename, transform=str.lower)
    assert list(classes) == [("k.png", 0), ("z.png", 1), ("a.png", 1)]
    assert (classes.classes, classes.targets) == (["a", "b", "empty"], [0, 1, 1])
    assert list(datasets.ImageFolder(folder, os.path.basename)) == [
        ["top.png"],
        ["k.png"],
        ["z.PNG"],
        ["a.png"],
    ]
    for choice in [{"extensions": [".TXT"]}, {"is_valid_file": lambda path: path.endswith("txt")}]:
        assert datasets.DatasetFolder(folder, **choice).samples == [(str(folder / "b/y.txt"), 1)]
    assert len(datasets.ImageFolder(folder, None, [".png"], None, lambda path: "/b/" in path)) == 2
    assert_equal(datasets.ImageFolder(folder)[0][0], COLOURS[0], "uint8")
    with pytest.raises(RuntimeError, match="ImageFolder: found no files"):
        datasets.ImageFolder(folder / "empty")


def test_opencv_loads_bgr_but_a_folder_gives_rgb(folder, monkeypatch):
    pytest.importorskip("cv2")
    monkeypatch.setattr(image_backend, "_image_backend", "pil")
    assert isinstance(paddle.vision.image_load(folder / "top.png"), Image.Image)
    paddle.vision.set_image_backend("cv2")
    assert_equal(paddle.vision.image_load(folder / "top.png"), COLOURS[0, ..., ::-1], "uint8")
    np.testing.assert_array_equal(datasets.ImageFolder(folder)[0][0].data, COLOURS[0])
    (folder / "top.png").write_bytes(b"damaged")
    with pytest.raises(OSError, match=r"cannot read .*top\.png"):
        datasets.ImageFolder(folder)[0]


@pytest.mark.parametrize(
    ("kind", "paths"), [("MNIST", 2), ("Cifar10", 1), ("Flowers", 3), ("VOC2012", 1)], ids=str
)
def test_a_mistyped_path_is_not_replaced_by_a_download(kind, paths, tmp_path):
    with pytest.raises(FileNotFoundError, match=f"{kind}: .*mistyped does not exist"):
        getattr(datasets, kind)(*[tmp_path / "mistyped"] * paths)


def test_a_cifar_archive_that_ends_between_batches_is_refused(archive):
    path = archive("été 1/c.tar", {f"data_batch_{n}": batch(b"labels", [1, 2]) for n in (1, 2)})
    assert len(datasets.Cifar10(path)) == 4
    path.write_bytes((body := path.read_bytes())[: body.index(b"data_batch_2")])
    with pytest.raises(ValueError, match=r"Cifar10: cannot read .*cut short or damaged after 'data_batch_1'"):
        datasets.Cifar10(path)


def test_what_is_read_into_memory_is_bounded(archive, monkeypatch):
    monkeypatch.setattr(_published, "MOST_BYTES", 1000)
    with pytest.raises(ValueError, match=r"Cifar10: cannot read .*room for 1000"):
        datasets.Cifar10(archive("c.tgz", {"data_batch_1": batch(b"labels", [1, 2])}))
    with pytest.raises(ValueError, match=r"VOC2012: cannot read .*1001 bytes, and the limit is 1000"):
        datasets.VOC2012(archive("v.tar", {f"{VOC}/ImageSets/Segmentation/trainval.txt": bytes(1001)}))


@pytest.mark.parametrize(
    ("number", "cause"), [(0, "not all from 1 to 2"), (3, "not all from 1 to 2"), (2, "lacks .*00002.jpg")]
)
def test_flowers_that_do_not_exist_are_refused(number, cause, archive, tmp_path):
    photographs = archive("f.tgz", {f"jpg/image_0000{n}.jpg": png(COLOURS[0]) for n in (0, 1, 3)})
    scipy.io.savemat(table := tmp_path / "t.mat", {"labels": [[7, 8]], "tstid": [[number]]})
    with pytest.raises(ValueError, match=f"Flowers: cannot read .*{cause}"):
        datasets.Flowers(photographs, table, table)


@pytest.mark.parametrize(
    ("body", "cause"),
    [(png(COLOURS[0])[:-999], "truncated"), (b"%!PS-Adobe-3.0\n%%BoundingBox: 0 0 2 2\n", "cannot identify")],
    ids=["cut short", "PostScript, which Pillow would have Ghostscript run"],
)
def test_a_bad_image_is_named(body, cause, archive, tmp_path):
    files = {"ImageSets/Segmentation/trainval.txt": b"0", "JPEGImages/0.jpg": body}
    files["SegmentationClass/0.png"] = png(DIGITS[0])
    voc = datasets.VOC2012(archive("v.tar", {f"{VOC}/{name}": x for name, x in files.items()}))
    with pytest.raises(ValueError, match=rf"VOC2012: cannot read .*0\.jpg.*{cause}"):
        voc[0]
    (tmp_path / "é 1.jpg").write_bytes(body)
    with pytest.raises(OSError, match=rf"cannot read .*é 1\.jpg: .*{cause}"):
        datasets.ImageFolder(tmp_path)[0]


def test_a_link_back_to_an_enclosing_folder_is_not_followed(folder):
    (folder / "b/deep/back").symlink_to(folder / "b")
    (folder / "empty/a").symlink_to(folder / "a")
    assert datasets.DatasetFolder(folder).targets == [0, 1, 1, 2]
