import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fedqv._internal.plots.style import MOST_LINES, add_legend, method_style, method_styles, plain, save, style
from fedqv._internal.plots.vote_map import draw_vote_map, vote_matrix
from fedqv.reporting.render.curves import draw_curve

VOTES = pd.DataFrame(
    [(1, 0, 0, 0.0, 30), (1, 5, 1, 1.0, 20), (2, 3, 0, 1.0, 25), (3, 5, 1, 1.0, 10)],
    columns=["round", "party", "malicious", "weight", "budget"],
)


def test_the_curve_is_the_mean_in_a_band_of_one_standard_error():
    seeds = [pd.DataFrame({"round": [1, 2], "acc": values}) for values in ([10, 20], [14, 30])]
    seeds.append(pd.DataFrame({"round": [3], "acc": [np.inf]}))
    axes = Figure().add_subplot()
    line = draw_curve(axes, seeds, "acc", "FedQV")
    np.testing.assert_array_equal(line.get_ydata(), [12, 25, np.nan])
    assert {tuple(corner) for corner in axes.collections[0].get_paths()[0].vertices.round(9)} == {
        (1, 10),
        (1, 14),
        (2, 20),
        (2, 30),
    }
    assert line.get_color() == method_style("FedQV").color


def test_the_map_has_attackers_first_and_tells_zero_from_absent():
    weights = vote_matrix(VOTES, "weight")
    assert list(weights.index) == [5, 0, 3]
    np.testing.assert_array_equal(weights, [[1, np.nan, 1], [0, np.nan, np.nan], [np.nan, 1, np.nan]])
    image = draw_vote_map(Figure().add_subplot(), VOTES)
    colours = image.to_rgba(image.get_array())
    assert tuple(colours[1, 0]) != tuple(colours[1, 1]) == (1, 1, 1, 1)


def test_a_budget_lasts_while_its_party_sits_out():
    axes = Figure().add_subplot()
    budgets = draw_vote_map(axes, VOTES, "budget").get_array().filled(-1)
    assert budgets.tolist() == [[20, 20, 10], [30, 30, 30], [-1, 25, 25]]
    assert [label.get_fontweight() for label in axes.get_yticklabels()] == ["bold", "normal", "normal"]


def test_lines_in_one_figure_differ_and_known_methods_keep_their_style():
    known = ["FedAvg", "FedQV", "Multi-Krum", "Multi-Krum + FedQV", "Trimmed-Mean + FedQV", "Reputation"]
    styles = method_styles([*(f"mine {number}" for number in range(MOST_LINES - len(known))), *known])
    assert len(set(styles.values())) == MOST_LINES
    assert [styles[name] for name in known] == [method_style(name) for name in known]


def test_labels_stay_text_and_the_same_drawing_gives_the_same_bytes(tmp_path):
    def draw(stem):
        with style():
            figure = Figure(figsize=(2, 1.5))
            axes = figure.add_subplot(title=plain(r"$\nonsense$"))
            legend = add_legend(axes, {r"_mine $\nonsense$": axes.plot([0, 1])[0]})
        assert [text.get_text() for text in legend.get_texts()] == [r"_mine \$\nonsense\$"]
        return [file.read_bytes() for file in save(figure, tmp_path / stem)]

    first = draw("first")
    with matplotlib.rc_context({"lines.linewidth": 9, "savefig.dpi": 20}):
        assert draw("second") == first
        assert matplotlib.rcParams["lines.linewidth"] == 9
    assert b"CreationDate" not in first[0]
