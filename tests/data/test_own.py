"""Image folders, .npz files, LEAF folders and classes."""

import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fedqv.data import DataSettings, FederatedData, load_dataset
from tests.data.helpers import load, pixels, refused, write_leaf

X, Y = pixels(4, 3, 5, 6), np.array([0, 0, 1, 1])
GREY = pixels(5, 6)


def save(path, image, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)


def write_pets(folder="pets"):
    for row, label in enumerate(["cat", "cat", "dog", "dog"]):
        save(f"{folder}/{label}/{row}.png", X[row].transpose(1, 2, 0))


def test_an_image_folder_with_strays_equals_the_arrays():
    write_pets("My Pets")
    for stray in (".DS_Store", "cat/._0.png", "cat/Thumbs.db", "notes.json", "__MACOSX/cat/0.png", "empty/.keep"):
        Path("My Pets", stray).parent.mkdir(parents=True, exist_ok=True)
        Path("My Pets", stray).write_text("stray")
    np.savez("set.npz", x=X, y=Y)
    data = load("My Pets")
    assert (data.name, data.class_names, data.checksum) == ("my-pets", ("cat", "dog"), load("set.npz").checksum)
    assert np.array_equal(data.train.x, X)


def test_every_mode_of_one_picture_reads_the_same():
    grey = Image.fromarray(GREY)
    for mode in ("L", "LA", "P", "RGB", "RGBA"):
        save(f"set/a/{mode}.PNG", grey.convert(mode))
    save("set/b/deep.png", GREY.astype(np.uint16) * 257)
    save("set/b/ink.png", np.dstack([np.zeros_like(GREY), 255 - GREY]))
    save("set/b/more/print.tif", grey.convert("CMYK"))
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise for viewing
    save("set/b/turned.png", grey.transpose(Image.Transpose.ROTATE_90), exif=exif)
    assert np.array_equal(load("set").train.x, np.broadcast_to(GREY, (9, 1, 5, 6)))
    save("set/b/z.png", X[0].transpose(1, 2, 0))
    assert np.array_equal(load("set").train.x, [*np.broadcast_to(GREY, (9, 3, 5, 6)), X[0]])


def test_mixed_sizes_need_a_size():
    write_pets()
    save("pets/dog/big.bmp", Image.new("RGB", (40, 30), (9, 99, 199)))
    refused("big.bmp is 40×30 pixels but…is 6×5; set data.image_size", load, "pets")
    data = load("pets", image_size=8)
    assert np.array_equal(data.train.x[-1].transpose(1, 2, 0), np.broadcast_to([9, 99, 199], (8, 8, 3)))


def test_train_and_test_folders_are_the_split():
    write_pets("set/train")
    save("set/test/dog/0.png", GREY)
    assert load("set").test.y.tolist() == [1]
    save("set/test/dogs/0.png", GREY)
    refused("dogs is a class without training images", load, "set")


@pytest.mark.parametrize("inside", ["", "unknown/"])
def test_an_unlabelled_test_folder_gives_way_to_val(inside):
    write_pets("set/train")
    save("set/val/dog/0.png", GREY)
    save(f"set/test/{inside}0.png", GREY)
    with pytest.warns(UserWarning, match="test has no class folders"):
        assert load("set").test.y.tolist() == [1]


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("Final_Training/Images", "Final_Test/Images"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("pets/TrainingSet", "pets/TestSet"),
        ("train2017", "val2017"),
        ("trainset", "Test Data"),
    ],
)
def test_splits_are_known_by_any_usual_name_and_inside_wrappers(train, test):
    write_pets(f"set/{train}")
    save(f"set/{test}/dog/0.png", GREY)
    data = load("set")
    assert (data.class_names, data.train.y.tolist(), data.test.y.tolist()) == (("cat", "dog"), [0, 0, 1, 1], [1])


def test_a_validation_folder_is_used_and_other_folders_are_named():
    write_pets("set/train")
    for place in "test/dog", "val/cat", "extra/cat":
        save(f"set/{place}/0.png", GREY)
    data = load("set")
    assert (len(data.train.y), data.test.y.tolist(), data.validation.y.tolist()) == (4, [1], [0])
    assert data.summary() == "6 samples (1 for validation), 3×5×6 pixels, 2 classes (cat, dog); left out: extra/"


@pytest.mark.parametrize("names", [("train", "test1"), ("Final_Training", "Final_Test")])
def test_splits_without_class_folders_never_become_the_classes(names):
    for name in names:
        save(f"set/{name}/cat.0.png", GREY)
    refused(f"{names[0]} and {names[1]} are named as splits", load, "set")


@pytest.mark.parametrize(("first", "second"), [("site_a", "site_b"), ("isic_train", "others/more")])
def test_two_levels_that_could_both_be_the_classes_get_a_warning(first, second):
    write_pets(f"set/{first}")
    write_pets(f"set/{second}")
    with pytest.warns(UserWarning, match=f"{first} is read as one class.*cat and dog"):
        assert load("set").classes == 2


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_scans_in_16_bit_files_keep_every_grey_level(bits):
    levels = np.array([[0, 1, 2], [100, 101, 2**bits - 1]], dtype=np.uint16)
    save("set/a/0.png", levels)
    save("set/b/0.tif", levels // 2)
    assert np.allclose(load("set").train.x[:, 0], np.array([levels, levels // 2]) / (2**bits - 1), atol=1e-7)


def test_normalising_can_be_switched_off():
    np.savez("set.npz", x=[[1, 10], [3, 30]] * 2, y=Y, x_test=[[1, 10]], y_test=[0])
    for normalise, expected in (True, [-1, -1]), (False, [1, 10]):
        data = FederatedData(DataSettings("set.npz", parties=1, normalise=normalise), 0)
        assert data.normalise(data.party(0).x).amin(dim=0).tolist() == pytest.approx(expected, abs=0.2)


@pytest.mark.parametrize("labels", [("bus", "train"), ("freight_train", "test_tube"), ("invalid", "valid")])
def test_train_can_be_a_class(labels):
    for label in labels:
        save(f"set/{label}/0.png", GREY)
    assert load("set").class_names == labels


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda: Path("pets/cat/0.png").write_bytes(Path("pets/cat/1.png").read_bytes()[:80]), "0.png cannot be read"),
        (lambda: Path("pets/cat/9.heic").write_text("photo"), "9.heic cannot be read as an image"),
        (lambda: save("pets/loose.png", GREY), "loose.png is in no class folder"),
        (lambda: save("pets/cat/9.tif", GREY.astype(np.float32)), "9.tif has signed or 32-bit"),
        (lambda: save("pets/cat/9.tif", GREY, append_images=[Image.fromarray(GREY)], save_all=True), "several frames"),
        (lambda: Path("pets/cat/loop").symlink_to(".."), "loop is a link"),
        (lambda: Path("pets/cat/gone.png").symlink_to("nowhere"), "gone.png cannot be read"),
    ],
)
def test_faults_in_an_image_folder_are_named(fault, words):
    write_pets()
    fault()
    refused(words, load, "pets")


def test_an_empty_folder_and_a_huge_one_are_refused(monkeypatch):
    Path("empty").mkdir()
    refused("empty has no class folders", load, "empty")
    write_pets()
    monkeypatch.setenv("FEDQV_MAX_DATA_GB", "0.001")
    refused("takes 0.004 GB, above the limit of 0.001 GB", load, "pets", image_size=1000)


@pytest.mark.parametrize(
    "arrays",
    [
        {"X": X.transpose(0, 2, 3, 1), "Y": Y[:, None]},
        {"images": X / 255, "labels": np.eye(2)[Y]},
        {"x": X.astype(np.float32), "y": Y + 1.0},
        {"x": X.astype(">i4"), "y": np.array([b"cat", b"dog"])[Y]},
    ],
)
def test_layouts_and_scales_of_arrays_read_the_same(arrays):
    np.savez_compressed("set.npz", **arrays)
    x, y, _ = load("set.npz").train
    assert (x.dtype, x.tolist(), y.tolist()) == (np.uint8, X.tolist(), Y.tolist())


@pytest.mark.parametrize("x", [np.arange(8, dtype=np.uint8).reshape(4, 2), np.full((4, 1, 5, 5), 0.001)])
def test_features_and_fine_pixels_keep_their_values(x):
    np.savez("set.npz", x=x, y=Y, x_test=x, y_test=Y)
    assert np.allclose(FederatedData(DataSettings("set.npz", parties=1), 0).party(0).x, x)


def test_arrays_with_a_test_set_and_parties():
    np.savez("set.npz", x_train=X, y_train=Y, party_train=[7, 8, 7, 8], test_x=X[:1], test_y=[1], test_party=[8])
    data = load("set.npz")
    assert np.array_equal(data.train.x[data.train.writer == data.writers.index("7")], X[::2])
    assert (data.writers[data.test.writer[0]], data.test.y[0]) == ("8", 1)


@pytest.mark.parametrize("names", [("x_val", "y_val"), ("val_images", "val_labels"), ("X_valid", "y_valid")])
def test_validation_arrays_are_the_validation_set(names):
    np.savez("plain.npz", x=X, y=Y, party=Y, x_test=X[:1], y_test=[0], party_test=[0])
    np.savez("set.npz", **np.load("plain.npz"), **dict(zip(names, (X[1:3], [1, 0]), strict=True)), weights=Y)
    data = FederatedData(DataSettings("set.npz", parties=2, validation=0.5), 0)
    assert (data.validation.x * 255).round().tolist() == X[1:3].tolist()
    assert (data.validation.y.tolist(), data.sizes.tolist()) == ([1, 0], [2, 2])
    assert data.dataset.remark == "left out: weights"
    assert data.dataset.checksum != load("plain.npz").checksum


def test_columns_of_codes_are_not_standardised():
    np.savez("set.npz", x=[[1, 10], [3, 30]] * 2, y=Y, x_test=[[1, 10]], y_test=[0])
    data = FederatedData(DataSettings("set.npz", parties=1), 0, codes=[1])
    assert data.normalise(data.test.x).tolist() == [[-1, 10]]


def test_a_validation_set_is_no_test_set():
    for word in "val", "test":
        np.savez(f"{word}.npz", x=X, y=Y, **{f"x_{word}": X, f"y_{word}": Y})
    assert load("val.npz").test is None
    assert load("val.npz").checksum != load("test.npz").checksum


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"arr_0": X, "arr_1": Y}, "holds arr_0, arr_1; name the arrays x and y"),
        ({"x": X, "y": Y, "x_test": X}, "name the arrays"),
        ({"x": X, "y": Y[:3]}, "4 samples but y has shape (3,)"),
        ({"x": X, "y": np.ones((4, 2))}, "y has shape (4, 2)"),
        ({"x": X[:0], "y": Y[:0]}, "x has shape (0,"),
        ({"x": X / 128 - 1, "y": Y}, "pixels run from -…not normalised"),
        ({"x": [1, 2, np.nan, 4], "y": Y}, "sample 2: a value is NaN"),
        ({"x": list("abcd"), "y": Y}, "x must hold real numbers"),
        ({"x": X, "y": [0, 1, np.nan, 1]}, "training sample 2: the label is missing"),
        ({"x": X, "y": Y.astype(object)}, "set.npz cannot be read…numbers or strings"),
        ({"x": X, "y": Y, "x_test": X[..., :5], "y_test": Y}, "the same shape"),
        ({"x": X, "y": Y, "x_val": X[:2], "y_val": [0, np.nan]}, "validation sample 1: the label is missing"),
        ({"x": X, "y": Y, "party": Y, "x_test": X, "y_test": Y}, "parties for only one"),
    ],
)
def test_faults_in_arrays_are_named(arrays, words):
    np.savez("set.npz", **arrays)
    refused(words, load, "set.npz")


def test_an_archive_that_unpacks_above_the_limit_is_refused(monkeypatch):
    monkeypatch.setenv("FEDQV_MAX_DATA_GB", "0.001")
    np.savez_compressed("set.npz", x=np.zeros((4, 10**5)), y=Y)
    refused("set.npz, unpacked, takes", load, "set.npz")


def test_a_leaf_folder_keeps_its_users_and_its_split():
    write_leaf(Path("set/data/train/0.json"), {"ann": ([[1, 2], [3, 4]], [0, 1]), "nobody": ([], [])})
    write_leaf(Path("set/data/train/1.json"), {"ann": ([[5, 6]], [1])})
    write_leaf(Path("set/data/test/0.json"), {"ann": ([[7, 8]], [0])})
    write_leaf(Path("set/data/val/0.json"), {"bob": ([[9, 9]], [0])})
    data = FederatedData(DataSettings("set", parties=1), 0)
    assert data.validation.x.tolist() == [[9, 9]]
    assert (data.party(0).x.tolist(), data.test.x.tolist()) == ([[1, 2], [3, 4], [5, 6]], [[7, 8]])
    assert data.dataset.writers == ("ann",)


def test_leaf_images_get_a_black_background():
    x = pixels(4, 784) // 4
    for name, values in (("dark", x / 255), ("light", 1 - x / 255)):
        write_leaf(Path(f"{name}/0.json"), {"ann": (values, Y)})
        assert np.array_equal(load(name).train.x, x.reshape(4, 1, 28, 28))


@pytest.mark.parametrize(
    ("bob", "words"),
    [
        ((["to be"], ["o"]), "0.json, user 'bob': x must hold numbers"),
        (([[1, 2]], [0, 1]), "user 'bob': x has 1 samples, y has 2"),
        (([[1, 2, 3]], [0]), "user 'bob': samples have shape (3,)"),
        (([[1, np.nan]], [0]), "user 'bob'…not finite"),
    ],
)
def test_faults_in_leaf_files_are_named(bob, words):
    write_leaf(Path("set/0.json"), {"ann": ([[1, 2]], [0]), "bob": bob})
    refused(words, load, "set")


MODULE = """
import torch

class MySet(torch.utils.data.Dataset):
    def __init__(self, train):
        self.count, self.offset = 6 if train else 2, float(open("offset").read())
    def __len__(self):
        return self.count
    def __getitem__(self, row):
        return torch.tensor([row + self.offset, 1.0]), row % 2
"""


@pytest.fixture
def module():
    Path("offset").write_text("0")
    yield Path("my_data.py")
    sys.modules.pop("my_data", None)


def test_a_class_is_built_once_and_again_after_an_edit(module):
    module.write_text(MODULE)
    data = load("my_data.MySet")
    assert (data.name, data.train.x[:, 0].tolist(), len(data.test.y)) == ("myset", [0, 1, 2, 3, 4, 5], 2)
    assert load("my_data.MySet") is data
    module.write_text(MODULE.replace("1.0", "2.0"))
    assert load("my_data.MySet").train.x[0, 1] == 2
    Path("offset").write_text("10")
    assert load_dataset(DataSettings("my_data.MySet"), refresh=True).train.x[0, 0] == 10


def test_a_class_may_give_pillow_images_and_parties(module):
    module.write_text(
        "from PIL import Image\n"
        "class MySet(list):\n"
        "    def __init__(self):\n"
        "        self += [(Image.new('RGB', (6, 5), (1, 2, 3)), label, 'ann') for label in ('no', 'yes')]\n"
    )
    data = load("my_data.MySet")
    assert (data.shape, data.writers, data.test) == ((3, 5, 6), ("ann",), None)
    assert data.train.x[0, :, 0, 0].tolist() == [1, 2, 3]


def test_a_class_redefined_in_a_notebook_is_built_again(monkeypatch):
    for value in (1.0, 2.0):
        monkeypatch.setattr(sys.modules["__main__"], "Mine", lambda v=value: [([v], 0), ([v], 1)], raising=False)
        assert load("__main__.Mine").train.x[0, 0] == value


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (MODULE.replace("MySet", "MySets"), "no class 'MySet'; did you mean 'MySets'"),
        ("def (", "importing my_data raised SyntaxError"),
        (MODULE.replace("row % 2", "1 // row"), "my_data.MySet raised ZeroDivisionError"),
        (MODULE.replace(", row % 2", ""), "sample 0: return a tuple"),
        (MODULE.replace("1.0]", "1.0] * (row + 1)"), "sample 1 has shapes"),
        (MODULE.replace("6 if", "10**10 if"), "takes 80 GB"),
        (MODULE.replace("6 if", "0 if"), "has no samples"),
    ],
)
def test_faults_in_a_class_are_named(module, source, words):
    module.write_text(source)
    refused(words, load, "my_data.MySet")
