import random

import numpy as np
import pytest
import torch
from torchvision.transforms import functional as oracle
from torchvision.transforms import v2

from fedqv.config.parse import parse_config, to_config
from fedqv.data import FederatedData
from fedqv.data.dataset import Split, assemble
from fedqv.experiments.plan.recipe import recipe
from fedqv.federation.supplies import clean_supply, cropped_supply
from fedqv.local.settings import LocalSettings
from tests.data.helpers import pixels, refused
from tests.data.test_federated import numbered

IMAGES = assemble("images", Split(pixels(60, 3, 9, 11), np.arange(60) % 2), None, "ab")
V1, V2 = "torchvision.transforms", "torchvision.transforms.v2"


def part(class_path, **arguments):
    return {"class_path": class_path, "init_args": arguments}


def settings(augment):
    return parse_config({"per_round": 1, "data": {"parties": 1, "augment": augment}})


def federate(augment, dataset=IMAGES):
    return FederatedData(settings(augment).data, 0, dataset)


def test_cropping_normalised_images_gives_the_bits_of_normalising_cropped_ones():
    data, local, rows = federate("crop-flip"), LocalSettings(), np.array([7, 0, 31, 2])
    quick, plain = cropped_supply(data, 0, 5, local), clean_supply(data, 0, 5)
    for epoch in 0, 1:
        found, expected = quick.epoch(epoch)(rows), plain.epoch(epoch)(rows)
        assert found.x.equal(data.normalise(expected.x))
        assert found.y.equal(expected.y)
    assert cropped_supply(data, 0, 5, LocalSettings(steps=1)) is None
    assert cropped_supply(federate(["crop-flip", f"{V2}.RandomVerticalFlip"]), 0, 5, local) is None


def test_nothing_is_augmented_by_default():
    assert federate(None).augment is None


@pytest.mark.parametrize(
    ("augment", "padding", "flips"), [("crop-flip", 4, 2), (part("crop-flip", padding=1, flip=False), 1, 1)]
)
def test_crop_flip_draws_evenly_from_what_torchvision_can_give(augment, padding, flips):
    data = federate(augment)
    image, places = data.party(0).x[0], range(2 * padding + 1)
    crops = [oracle.crop(oracle.pad(image, padding), top, left, 9, 11) for top in places for left in places]
    possible = [each.numpy().tobytes() for each in [*crops, *map(oracle.hflip, crops)]][: flips * len(crops)]
    drawn = data.augment(image.expand(50 * len(possible), -1, -1, -1), np.random.default_rng(0))
    counts = np.bincount([possible.index(each.tobytes()) for each in drawn.numpy()], minlength=len(possible))
    assert 25 < counts.min() <= counts.max() < 80


@pytest.mark.parametrize(
    "augment",
    [
        "crop-flip",
        part(f"{V2}.RandomRotation", degrees="30"),
        [part(f"{V1}.RandomErasing", p="1", inplace="true"), "crop-flip"],
        [part(f"{V2}.RandomCrop", size=["9", "11"], padding="4"), f"{V2}.RandomHorizontalFlip"],
        v2.RandomApply([v2.ColorJitter(0.5)], p=1),
    ],
)
def test_each_sample_gets_its_own_draw_from_the_given_generator_alone(augment):
    data = federate(augment)
    x = data.party(0).x[:1].repeat(8, 1, 1, 1)
    before = x.clone(), torch.get_rng_state(), random.getstate()
    rng = np.random.default_rng(1)
    first, second = data.augment(x, rng), data.augment(x, rng)
    assert torch.equal(x, before[0])
    assert torch.equal(torch.get_rng_state(), before[1])
    assert random.getstate() == before[2]
    assert len(first.unique(dim=0)) > 5
    assert not torch.equal(first, second)
    torch.rand(1)
    assert torch.equal(data.augment(x, np.random.default_rng(1)), first)


def test_a_stored_config_has_the_same_recipe():
    given = settings(["crop-flip", f"{V2}.RandomErasing"])
    assert recipe(parse_config(to_config(given)))["data.augment"] == recipe(given)["data.augment"]
    assert recipe(given) != recipe(settings(["crop-flip", part(f"{V2}.RandomErasing", p=0.1)]))


@pytest.mark.parametrize(
    ("augment", "words"),
    [
        ("flip-crop", "unknown data.augment…crop-flip"),
        (part("crop-flip", padding=-1), "padding must be at least 0"),
        (f"{V2}.RandomRotation", "needs a value for data.augment.degrees"),
        (part(f"{V2}.RandomCrop", size=5), "RandomCrop must return…(3, 9, 11), not (3, 5, 5)"),
        (part(f"{V2}.Normalize", mean=[0.5], std=[2]), "Normalize changes an image in the same way every time"),
        (f"{V1}.ToTensor", "ToTensor raised TypeError"),
        (f"{V1}.ToPILImage", "must return a float tensor…not Image"),
        ("collections.Counter", "subclass of Transform"),
    ],
)
def test_a_transform_that_cannot_augment_is_refused_before_training(augment, words):
    refused(words, federate, augment)


def test_a_table_is_not_augmented():
    refused("data.augment changes images…(1,)", federate, "crop-flip", numbered())
