"""The rerun of ByzFL's heat map in the installed ByzFL."""

import pytest
import torch

from reproduce import results

byzfl = pytest.importorskip("byzfl")
in_byzfl = pytest.importorskip("reproduce.in_byzfl")


def searched(name, monkeypatch, rule):
    """What the attack sends in two rounds, alone and with its trials answered for it, and the count of the checks."""
    kind, random = getattr(byzfl, name), torch.Generator().manual_seed(0)
    attack = kind(rule, [byzfl.Clipping(2.0), byzfl.NNM(3)], f=3)
    rounds = [0.1 * torch.randn(10, 300, generator=random) + 0.05 for _ in range(2)]
    alone, trials = [attack(honest) for honest in rounds], in_byzfl.Trials(kind)
    monkeypatch.setattr(kind, "_evaluate", lambda *arguments: trials(*arguments))
    return alone, [attack(honest) for honest in rounds], trials


@pytest.mark.parametrize("name", ["Optimal_InnerProductManipulation", "Optimal_ALittleIsEnough"])
def test_byzfls_search_ends_where_it_would_alone(name, monkeypatch):
    alone, helped, trials = searched(name, monkeypatch, byzfl.TrMean(3))
    # Once the vector is clipped, its length hardly counts, and rounding decides where the search stops.
    clipped = byzfl.Clipping(2.0)
    torch.testing.assert_close(clipped(helped), clipped(alone), rtol=0, atol=1e-5)
    assert (trials.checked, trials.unequal) == (20, 0)


def test_the_check_notices_another_rule(monkeypatch):
    assert searched("Optimal_ALittleIsEnough", monkeypatch, byzfl.Average())[2].unequal > 10


def test_a_rerun_replaces_only_the_run_with_its_settings(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "BYZFL_RUNS", tmp_path / "runs.jsonl")
    results.BYZFL_RUNS.touch()
    for seed, acc in [(1, 10), (0, 20), (1, 30)]:
        results.keep_byzfl_run({"similarity": 0.0, "f": 1, "attack": "IPM", "seed": seed, "acc": [acc]})
    assert [run["acc"] for run in results.byzfl_runs()] == [[20], [30]]
