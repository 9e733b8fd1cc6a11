import pytest
import torch

from fedqv import Aggregator
from tests.helpers import tiny


class ComparesLogits(Aggregator):
    def aggregate(self, reports):
        server, x = reports.server, reports.server.data.x
        for update in None, reports.updates[0], 30 * reports.updates[1]:
            torch.testing.assert_close(server.predictor(update)(x), server.model(update)(x), atol=1e-4, rtol=1e-4)
        return reports.updates.mean(dim=0)


@pytest.mark.parametrize("engine", ["fused", "lightning"])
def test_a_predictor_gives_the_models_logits_and_leaves_the_run_alone(tmp_path, engine):
    settings = {"model": "cnn", "engine": engine, "rounds": 2, "data.server_samples": 260}
    [compared], [plain] = (tiny(tmp_path, aggregator=rule, **settings) for rule in (ComparesLogits, "FixedWeights"))
    assert compared.metrics["loss"].tolist() == pytest.approx(plain.metrics["loss"].tolist(), rel=1e-4)
