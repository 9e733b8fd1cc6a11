from dataclasses import replace

import pytest

from fedqv.core.errors import StoreError
from fedqv.leaderboard.entry import Result, read_entry
from fedqv.leaderboard.ranking import rank
from fedqv.leaderboard.tables import attacks_table, board_table, neighbours_table
from fedqv.leaderboard.track import CLEAN, STRESS, TRACKS
from tests.leaderboard.made_up import made_up

UNTARGETED, BACKDOOR = TRACKS["untargeted"], TRACKS["backdoor"]


def order(entries, track):
    return [(each.entry.name, round(each.worst.mean, 6), len(each.seeds)) for each in rank(entries, track)]


def test_the_worst_attack_decides_and_the_mean_breaks_ties():
    figures = {
        "brittle": {"Trim": 10},
        "even": dict.fromkeys(UNTARGETED.attacks, 70),
        "tied": {"ALIE": 70},
        "unranked cases": {"ALIE": 80, CLEAN: 1, STRESS: 1},
    }
    entries = [made_up(name, UNTARGETED, each) for name, each in figures.items()]
    assert order(entries, UNTARGETED) == [
        ("unranked cases", 80, 1),
        ("tied", 70, 1),
        ("even", 70, 1),
        ("brittle", 10, 1),
    ]


def test_neither_a_wrecked_model_nor_a_planted_backdoor_wins():
    figures = {"wrecked": (3, 0), "planted": (90, 95), "leaky": (80, 25)}
    entries = [made_up(name, BACKDOOR, {"DBA": each}) for name, each in figures.items()]
    assert order(entries, BACKDOOR) == [("leaky", 60, 1), ("planted", 4.5, 1), ("wrecked", 3, 1)]
    assert attacks_table(rank(entries, BACKDOOR), BACKDOOR).rows[0][5] == "80.0 / 25.0"


def test_the_first_seed_picks_ten_whom_their_shared_seeds_then_order():
    ten = [made_up(f"{n}", UNTARGETED, {"Trim": 90 - n}, {"Trim": 50 + 4 * n}, {"Trim": 70}) for n in range(10)]
    late = made_up("late", UNTARGETED, {"Trim": 80}, {"Trim": 99}, {"Trim": 99})
    expected = [(f"{n}", 70 + n, 3) for n in reversed(range(10))]
    assert order([late, *ten], UNTARGETED) == [*expected, ("late", 80, 1)]

    quick = made_up("quick", UNTARGETED, {"Trim": 88.5})
    assert order([quick, *ten], UNTARGETED)[:4] == [("0", 90, 1), ("1", 89, 1), ("quick", 88.5, 1), ("2", 88, 1)]


def test_an_entry_that_lacks_an_attack_or_ran_on_another_version_is_not_ranked():
    whole = made_up("whole", UNTARGETED, {"Trim": 5})
    partial = replace(whole, name="partial", results=tuple(each for each in whole.results if each.case != "Trim"))
    older = replace(whole, name="older", results=tuple(each._replace(track="untargeted-0") for each in whole.results))
    assert order([partial, older, whole], UNTARGETED) == [("whole", 5, 1)]
    assert order([whole], BACKDOOR) == []


def test_differences_to_the_neighbours_are_paired_by_seed():
    worst = {"above": ("ALIE", 91, 94, 97), "own": ("Trim", 90, 92, 94), "below": ("Trim", 80, 82, 84)}
    entries = [made_up(name, UNTARGETED, *({case: v} for v in values)) for name, (case, *values) in worst.items()]
    standings = rank(entries, UNTARGETED)
    table = neighbours_table(standings, 2)
    assert table.header == ["Attack", "own", "less above (rank 1)", "less below (rank 3)"]
    # Differences of −1, −2 and −3 have a standard error of 1/√3, and t is 4.303 for three pairs.
    assert table.rows[0] == ("Worst case", "92.0 ± 1.2", "−2.0 [−4.5, +0.5]", "+10.0 [+10.0, +10.0]")
    assert [len(neighbours_table(standings, place).header) for place in (1, 3)] == [3, 3]


def test_a_row_has_the_mean_false_positive_rate_and_the_median_time_without_the_stress_case():
    entry = made_up("<b>*own*</b>", UNTARGETED, {"Trim": 92, CLEAN: 95, STRESS: 12})
    figures = {"Trim": (16, 900), STRESS: (100, 900)}
    results = [Result(*each[:5], *figures.get(each.case, (0, 3))) for each in entry.results]
    entry = replace(entry.with_results(results), needs=["single updates", "server data"])
    table = board_table(rank([entry], UNTARGETED), UNTARGETED)
    texts = [cell.text for cell in table.cells[0]]
    assert texts == ["1", entry.name, "updates, data", "Trim", "92.0", "98.0", "95.0", "12.0", "2.0", "3", "1"]
    assert r"\<b\>\*own\*\</b\>" in table.markdown()


@pytest.mark.parametrize(("name", "file"), [("../A + B(θ=1)", "a-b-1.json"), ("防御", "防御.json")])
def test_a_record_reads_back_and_stays_in_its_folder(tmp_path, name, file):
    entry = made_up(name, BACKDOOR, {"DBA": (80, 25)})
    assert entry.save(tmp_path) == tmp_path / file
    assert read_entry(tmp_path / file) == entry


@pytest.mark.parametrize("text", ["", "[]", '{"name": "A"}', '{"results": [{"track": "backdoor-1"}]}'])
def test_a_damaged_record_is_named(tmp_path, text):
    (tmp_path / "mine.json").write_text(text)
    with pytest.raises(StoreError, match=r"mine\.json is not a record of the leaderboard"):
        read_entry(tmp_path / "mine.json")


def test_a_finalist_is_timed_on_the_seed_that_every_rule_has():
    entry = made_up("rule", UNTARGETED, {}, {}, {})
    timed = tuple(result._replace(ms=1 if result.seed else 4) for result in entry.results)
    [standing] = rank([replace(entry, results=timed)], UNTARGETED)
    assert (standing.seeds, standing.milliseconds) == ((0, 1, 2), 4)
