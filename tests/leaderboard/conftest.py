import pytest
import yaml

from fedqv.leaderboard import entry, track
from tests.helpers import TINY


@pytest.fixture
def small_board(folder, monkeypatch):
    """Tiny tracks without entries in place of the real ones. It gives the folder of their records."""
    shared = TINY | {"malicious": 0.4, "attackers_per_round": 2, "data": {"parties": 20, "server_samples": 4000}}
    del shared["workers"]
    cases = {
        "untargeted": {"Flip": {"attack": "SignFlip"}, "Noise": {"attack": "Gaussian"}},
        "backdoor": {"Pixels": {"attack": "Backdoor"}},
    }
    for name, attacks in cases.items():
        stress = next(iter(attacks.values())) | {"attackers_per_round": None}
        grid = {"case": {track.CLEAN: {"attack": "fedqv.attacks.Attack"}, **attacks, track.STRESS: stress}}
        config = shared | {"pretrain_rounds": 2 * (name == "backdoor"), "grid": grid | {"seed": [0, 1]}}
        (file := folder / f"{name}-1.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
        monkeypatch.setitem(track.TRACKS, name, track.Track(file, track.TRACKS[name].measure))
    monkeypatch.setattr(entry, "ENTRIES", folder / "entries")
    entry.ENTRIES.mkdir()
    return entry.ENTRIES
