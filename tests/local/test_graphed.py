"""What the graphed engine computes differently from torch. The rest needs a GPU, and is in test_cuda.py."""

import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from torch import nn

from fedqv.core.randomness import seeded_torch
from fedqv.experiments.store import Run
from fedqv.experiments.store.load import evaluate_saved
from fedqv.local.engines.graphed.convolutions import SmallConvolutions
from tests.helpers import tiny


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def value_and_gradients(layer, x):
    found = layer(x)
    weights = torch.arange(found.numel()).view(found.shape).cos()
    return found, torch.autograd.grad((found * weights).sum(), [x, *layer.parameters()])


def assert_convolves_as_torch(layer, shape):
    x = torch.randn(shape, dtype=torch.float64, requires_grad=True)
    expected = value_and_gradients(layer.double(), x)
    with SmallConvolutions():
        found = value_and_gradients(layer, x)
    torch.testing.assert_close(found, expected, rtol=1e-11, atol=1e-11)
    assert found[0].is_contiguous()
    return "Convolution" not in found[0].grad_fn.name()


@given(st.one_of(st.just((1, 1)), pairs(1, 6)), pairs(1, 4), pairs(1, 3), pairs(0, 3), st.booleans())
def test_a_small_convolution_is_a_product_with_torchs_values_and_gradients(image, size, stride, padding, bias):
    assume(all(pixels + 2 * margin >= taps for pixels, margin, taps in zip(image, padding, size, strict=True)))
    with seeded_torch(0):
        assert assert_convolves_as_torch(nn.Conv2d(3, 4, size, stride, padding, bias=bias), (2, 3, *image))


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({"groups": 2}, (2, 2, 5, 5)),
        ({"dilation": 2}, (2, 2, 5, 5)),
        ({"padding": "same"}, (2, 2, 5, 5)),
        ({}, (5, 2, 32, 32)),
    ],
)
def test_any_other_stays_with_torch(options, shape):
    with seeded_torch(0):
        assert not assert_convolves_as_torch(nn.Conv2d(2, 4, 3, **options), shape)


def test_a_run_of_the_engine_that_it_replaced_still_opens(tmp_path):
    [run] = tiny(tmp_path, engine="lightning", rounds=1)
    for file in run.path / "config.yaml", run.path / "manifest.json":
        file.write_text(file.read_text().replace("lightning", "stacked", 1))
    assert Run(run.path).config["engine"] == "stacked"
    assert evaluate_saved(run.path)["loss"] == pytest.approx(run.metrics["loss"].item())
