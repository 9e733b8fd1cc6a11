import csv
import html
import io
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from fedqv.reporting.collect.text import printable
from fedqv.reporting.render.escaping import csv_text, latex_text
from fedqv.reporting.render.tables import Cell, Table

AWKWARD = st.text("ab1 .)\\`*_[](){}<>|&~$#+-=!\"',;\n\x1bé", min_size=1, max_size=12).filter(printable)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(AWKWARD)
def test_a_markdown_reader_gets_the_words_back(text):
    page = MarkdownIt().enable(["table", "strikethrough"]).render(Table([text], [[text]], text).markdown())
    found = re.findall(r"<(?:p|th|td)(?: [^>]*)?>([^<]*)</(?:p|th|td)>", page)
    assert [html.unescape(words) for words in found] == [printable(text)] * 3


@settings(max_examples=50, deadline=None, derandomize=True)
@given(AWKWARD)
def test_html_and_csv_give_the_words_back(text):
    table = Table(["name", "more"], [[text, "x"]])
    assert html.unescape(re.search(r'<td class="name">([^<>]*)</td>', table.html())[1]) == printable(text)
    _, (first, second) = csv.reader(io.StringIO(table.csv()))
    assert (first in (printable(text), f"'{printable(text)}"), second) == (True, "x")


@pytest.mark.parametrize("formula", ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", " =1", "-1+A1"])
def test_a_formula_stays_text(formula):
    assert csv_text(formula) == f"'{formula.strip()}"


def test_a_negative_number_stays_a_number():
    assert [csv_text(text) for text in ("-1.5", "−2e-05", "+3")] == ["-1.5", "-2e-05", "+3"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("50% a_b & #1 $", r"50\% a\_b \& \#1 \$"),
        (r"\input{x}", r"\textbackslash{}input\{x\}"),
        ("[1]*", "{[}1{]}{*}"),
        ("θ<1 ± −2", r"$\theta$$<$1 $\pm$ $-$2"),
        ("a--b", "a-{}-b"),
    ],
)
def test_latex_escapes(text, expected):
    assert latex_text(text) == expected


def test_latex_is_a_booktabs_tabular():
    assert Table(["m", "acc"], [["A", Cell("9", bold=True)]], "One\nline").latex().splitlines() == [
        "% One line",
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"m &        acc \\",
        r"\midrule",
        r"A & \textbf{9} \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_saving_keeps_a_dot_in_the_stem(tmp_path):
    files = Table(["a"], [["1"]]).save(tmp_path / "alpha0.9")
    assert [file.name for file in files] == ["alpha0.9.md", "alpha0.9.csv", "alpha0.9.tex"]
    assert files[1].read_text() == "a\n1\n"


def test_a_ragged_table_is_refused():
    with pytest.raises(ValueError, match="2 cells"):
        Table(["a", "b"], [["1"]])
