import subprocess
import sys
from pathlib import Path

import pytest

from fedqv.data import DataSettings
from tests.data.helpers import load, refused


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("MNIST", "mnist"),
        ("fashion_mnist", "fashion-mnist"),
        ("FashionMNIST", "fashion-mnist"),
        ("CIFAR-10", "cifar10"),
    ],
)
def test_built_in_names_are_canonicalised(written, name):
    assert DataSettings(written) == DataSettings(name)


def test_a_folder_named_like_a_built_in_set_needs_a_path():
    Path("mnist").mkdir()
    Path("mine").mkdir()
    assert [DataSettings(name).name for name in ("./mnist", "mine")] == ["./mnist", "mine"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"name": "mnsit"}, "data.name…did you mean 'mnist'"),
        ({"name": " "}, "data.name is empty"),
        ({"name": "x" * 5000}, "data.name"),
        ({"parties": 0}, "data.parties"),
        ({"alpha": 0}, "data.alpha"),
        ({"alpha": float("nan")}, "data.alpha"),
        ({"validation": 10}, "data.validation is a share"),
        ({"server_samples": -1}, "data.server_samples"),
        ({"test_share": 0}, "data.test_share"),
        ({"image_size": 0}, "data.image_size"),
        ({"decimal": ";"}, "data.decimal"),
        ({"partition": "dirichelt"}, "data.partition…'dirichlet'"),
        ({"partition": "sizes"}, "give data.sizes"),
        ({"sizes": [1, 1, 2]}, "3 entries but data.parties is 100"),
        ({"sizes": [1, 0], "parties": 2}, "data.sizes must be positive"),
        ({"sizes": [1, 1], "parties": 2, "partition": "iid"}, "data.sizes has no effect"),
    ],
)
def test_bad_settings_are_named(settings, words):
    refused(words, DataSettings, **settings)


def test_fmnist_is_taken_for_fashion_mnist_and_not_for_femnist():
    refused("did you mean 'fashion-mnist'", DataSettings, "FMNIST")


def test_settings_with_lists_can_be_keys():
    assert len({DataSettings(parties=2, sizes=sizes) for sizes in ([1, 2], [1, 2], [2, 1])}) == 2


def test_a_missing_file_gets_its_neighbour_suggested():
    Path("patients.csv").touch()
    refused("no file or folder…did you mean 'patients.csv'", load, "patient.csv")
    refused("no file or folder…check the path", load, "nowhere/patients")


def test_an_unknown_file_type_is_refused():
    Path("book.xlsx").touch()
    refused("book.xlsx is not a .csv", load, "book.xlsx")


def test_settings_import_nothing_heavy():
    code = "import sys; from fedqv.data import DataSettings; print({'torch', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
