import copy
import importlib
import shutil
from contextlib import closing
from pathlib import Path

import pytest
import torch

pytest.importorskip("flwr")

from fedqv.aggregators import FedQV
from fedqv.core.randomness import stream_key
from tests.integrations.flower.cluster import Cluster
from tests.integrations.flower.simulator import simulate_round

EXAMPLE = Path(__file__).parents[3] / "examples" / "flower"
PARTIES, VICTIM = 5, 0


@pytest.mark.cluster
@pytest.mark.skipif(not all(map(shutil.which, ["openssl", "ssh-keygen"])), reason="needs openssl and ssh-keygen")
def test_the_example_matches_the_simulator_when_a_node_is_killed(tmp_path, monkeypatch):
    checkpoint = tmp_path / "last.ckpt"
    with closing(Cluster(tmp_path)) as cluster:
        cluster.start_link()
        nodes = [cluster.register(party) for party in range(PARTIES)]
        for party in range(PARTIES):
            cluster.start_node(party, PARTIES)
        for party, node in enumerate(nodes):
            cluster.wait_for_node(party, node)

        cluster.submit(EXAMPLE, "rounds=2 checkpoint='last.ckpt'")
        # Round 2 starts at once, and a ClientApp needs seconds to import torch: the node dies before it can reply.
        cluster.wait("the first round", checkpoint.exists)
        cluster.kill(f"party{VICTIM}")
        output = cluster.finish()

        # With its key, the party comes back under the id that its budget is kept by.
        cluster.start_node(VICTIM, PARTIES)
        cluster.wait_for_node(VICTIM, nodes[VICTIM])

    saved = torch.load(checkpoint, weights_only=True)
    assert saved["round"] == 2, output
    assert f"Round 2: node {nodes[VICTIM]} has no vote" in output
    votes = {(row["round"], row["node"]): row for row in saved["votes"]}
    assert [key for key, row in votes.items() if row["problem"]] == [(2, nodes[VICTIM])]
    assert votes[2, nodes[VICTIM]]["weight"] == 0
    assert votes[2, nodes[VICTIM]]["budget"] == votes[1, nodes[VICTIM]]["budget"] > 0

    # The example's training is seeded, so the same updates can be made again here.
    monkeypatch.syspath_prepend(EXAMPLE)
    task = importlib.import_module("fedqv_example.task")
    aggregator, model = FedQV(), task.build_model(0)
    for round in (1, 2):
        alive = sorted((party for party in range(PARTIES) if (round, party) != (2, VICTIM)), key=nodes.__getitem__)
        trained, sizes, ids = [copy.deepcopy(model) for _ in alive], [], [nodes[party] for party in alive]
        for party, local in zip(alive, trained, strict=True):
            x, y = task.party_data(party, PARTIES, 0)
            task.train(local, x, y, stream_key(0, "party training", round, party))
            sizes.append(len(y))
        outcome = simulate_round(aggregator, model, trained, sizes, ids, round)
        assert not outcome.empty
        assert [votes[round, node]["weight"] for node in ids] == outcome.weights.tolist()
    torch.testing.assert_close(saved["model"], model.state_dict(), rtol=0, atol=0)
    assert saved["aggregator_state"] == aggregator.state_dict()
