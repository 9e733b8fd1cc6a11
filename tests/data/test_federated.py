import hashlib
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fedqv.core.randomness import stream
from fedqv.data import DataSettings, FederatedData, partition
from fedqv.data.dataset import Split, assemble
from tests.data.helpers import load, pixels, refused


def numbered(count=6000, classes=10, writers=None, test=True):
    """A table whose only feature is the row's number."""
    rows = np.arange(count)
    names = [f"w{i}" for i in range(writers or 0)]
    train = Split(rows[:, None].astype(np.float32), rows % classes, rows % writers if writers else None)
    return assemble("numbered", train, train.take(rows[:20]) if test else None, range(classes), names)


def federate(dataset, seed=0, **settings):
    return FederatedData(DataSettings(**settings), seed, dataset)


def rows(samples):
    return [] if samples is None else samples.x[:, 0].long().tolist()


def holdings(data):
    return [rows(data.party(party)) for party in range(len(data.sizes))]


def test_a_thousand_skewed_parties_are_disjoint_and_complete():
    data = federate(numbered(), parties=1000, alpha=0.1)
    parts = holdings(data)
    assert sorted(np.concatenate(parts)) == list(range(6000))
    assert data.sizes.tolist() == [len(part) for part in parts]
    assert data.sizes.min() == 2


@given(st.integers(1, 40), st.integers(0, 60), st.floats(1e-300, 1e300), st.integers(0, 5))
def test_every_sample_is_used_once_and_every_party_gets_two(parties, extra, alpha, seed):
    parts = holdings(federate(numbered(2 * parties + extra), seed, parties=parties, alpha=alpha))
    assert sorted(np.concatenate(parts)) == list(range(2 * parties + extra))
    assert min(map(len, parts)) >= 2


@pytest.mark.parametrize("alpha", [0.1, 0.9, 10])
def test_class_shares_have_the_variance_of_a_dirichlet(alpha):
    labels, parties = np.arange(200_000) % 200, 10
    parts = partition.dirichlet(labels, parties, alpha, stream(0, "test"))
    shares = np.array([np.bincount(labels[part], minlength=200) for part in parts]) / 1000
    assert shares.var() == pytest.approx((parties - 1) / (parties**2 * (parties * alpha + 1)), rel=0.15)


def test_the_partition_depends_on_the_seed_alone():
    before = torch.get_rng_state()
    first, again, other = (federate(numbered(), seed) for seed in (1, 1, 2))
    list(first.test_dataloader())
    assert holdings(first) == holdings(again) != holdings(other)
    assert torch.equal(before, torch.get_rng_state())


def test_the_samples_partition_is_pinned():
    """Finished runs are reused on the promise that a seed's data never changes."""
    data = FederatedData(DataSettings(), 0)
    assert data.dataset.checksum.startswith("e5ad5bace2ed")
    assert (data.sizes.min(), data.sizes.max()) == (26, 121)
    content = data.normalise(data.party(3).x).numpy().tobytes()
    assert hashlib.md5(content).hexdigest() == "3177ea40b45396d6c4dc7afc33f9b6b7"


@pytest.mark.parametrize("sizes", [[1, 1, 2], [100, 100, 200], [0.25, 0.25, 0.5]])
def test_sizes_are_proportions_of_the_whole_training_set(sizes):
    assert federate(numbered(), parties=3, sizes=sizes).sizes.tolist() == [1500, 1500, 3000]


def test_iid_parties_are_equal_and_mixed():
    data = federate(numbered(6001), parties=4, partition="iid")
    assert data.sizes.tolist() == [1501, 1500, 1500, 1500]
    assert np.mean(holdings(data)[0]) == pytest.approx(3000, rel=0.1)


def test_writers_are_taken_by_digest_and_a_tenth_of_each_is_tested():
    data = federate(numbered(800, writers=20, test=False), parties=3)
    expected = sorted(range(20), key=lambda i: hashlib.sha256(f"w{i}".encode()).hexdigest())[:3]
    assert len(data.test.y) == 12
    for part, writer in zip(holdings(data), expected, strict=True):
        tested = [row for row in rows(data.test) if row % 20 == writer]
        assert len(tested) == 4
        assert sorted(part + tested) == list(range(writer, 800, 20))


def test_writers_beyond_those_in_use_change_nothing():
    whole = numbered(800, writers=20, test=False)
    few = assemble("few", whole.train.take(np.arange(200)), None, range(10), whole.writers[:5])
    one, other = federate(whole, parties=3), federate(few, parties=3)
    assert holdings(one) == holdings(other)
    assert torch.equal(one.normalise(one.test.x), other.normalise(other.test.x))


def test_a_given_test_set_is_narrowed_to_the_writers_in_use():
    data = federate(numbered(800, writers=20), parties=3)
    assert {row % 20 for row in rows(data.test)} == {part[0] % 20 for part in holdings(data)}


def test_a_held_out_test_set_is_stratified_and_stays_out_of_the_moments():
    data = federate(numbered(1000, test=False), parties=5, test_share=0.2)
    train = np.concatenate(holdings(data))
    assert data.test.y.bincount().tolist() == [20] * 10
    assert sorted([*train, *rows(data.test)]) == list(range(1000))
    assert data.normalise(torch.zeros(1, 1)).item() == pytest.approx(-train.mean() / train.std(), rel=1e-6)


@pytest.mark.parametrize("settings", [{"alpha": 0.1}, {"partition": "iid"}, {"partition": "writer"}])
def test_validation_and_server_data_come_evenly_out_of_the_same_partition(settings):
    dataset = numbered(writers=100) if settings.get("partition") == "writer" else numbered()
    plain, cut = federate(dataset, **settings), federate(dataset, validation=0.1, server_samples=60, **settings)
    assert plain.validation is None and plain.server is None
    assert (len(cut.validation.y), len(cut.server.y)) == (600, 60)
    assert sorted([*np.concatenate(holdings(cut)), *rows(cut.validation), *rows(cut.server)]) == list(range(6000))
    for before, after in zip(holdings(plain), holdings(cut), strict=True):
        assert set(after) <= set(before)
        assert len(after) >= 2
        assert len(after) == pytest.approx(0.89 * len(before), abs=2)
    assert rows(federate(dataset, validation=0.1, **settings).validation) == rows(cut.validation)


def test_images_are_on_the_unit_scale_and_normalised_per_channel():
    x = pixels(50, 3, 4, 4) // np.array([1, 2, 255], dtype=np.uint8)[:, None, None]
    x[:, 2] = 7
    train = Split(x, np.arange(50) % 2)
    data = federate(assemble("colour", train, train, range(2)), parties=1)
    samples = data.party(0)
    assert samples.x.dtype == torch.float32
    assert np.allclose(samples.x, x / 255)
    normal = data.normalise(samples.x)
    assert np.allclose(samples.x, x / 255)
    assert np.allclose(normal.mean(dim=(0, 2, 3)), 0, atol=1e-6)
    assert np.allclose(normal.std(dim=(0, 2, 3), correction=0), [1, 1, 0], atol=1e-5)


def test_a_party_cannot_change_the_shared_data():
    data = federate(numbered(), parties=1)
    for tensor in data.party(0):
        tensor.fill_(7)
    assert rows(data.party(0)) == list(range(6000))
    assert data.party(0).y[0] == 0


def test_the_test_loader_gives_the_whole_test_set():
    data = FederatedData(DataSettings(), 0)
    assert torch.equal(torch.cat([batch.x for batch in data.test_dataloader()]), data.test.x)
    assert data.test.y.bincount().tolist() == [100] * 10


def test_a_shipped_data_set_needs_no_files():
    shipped = pickle.loads(pickle.dumps(load("sample")))
    data = FederatedData(DataSettings("/on/another/machine.npz"), 0, shipped)
    assert torch.equal(data.party(0).x, FederatedData(DataSettings(), 0).party(0).x)


@pytest.mark.parametrize(
    ("dataset", "settings", "words"),
    [
        ({}, {"parties": 10**12}, "data.parties…at most 3000"),
        ({}, {"parties": 2, "sizes": [1, 1e6]}, "data.sizes gives party 0 only 0"),
        ({}, {"partition": "writer"}, "no writers"),
        ({"writers": 20}, {}, "data.parties to at most 20"),
        ({"count": 30, "writers": 20}, {"parties": 20}, "party 'w…has 1 of the 2"),
        ({}, {"validation": 0.99}, "can spare only 5800"),
        ({}, {"server_samples": 6000}, "data.server_samples"),
        ({}, {"validation": 1e-9}, "data.validation…rounds to none"),
        ({"count": 30, "test": False}, {"parties": 2}, "data.test_share…no test sample"),
    ],
)
def test_what_cannot_be_shared_is_refused_on_construction(dataset, settings, words):
    refused(words, federate, numbered(**dataset), **settings)
