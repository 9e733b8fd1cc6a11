import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedqv.data.readers import delimited, numerals
from tests.data.helpers import load, refused

CLEAN = "age,income,label\n34,52000.5,café\n51,-0.25,tea\n29,1200,tea\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
X = [[34, 52000.5], [51, -0.25], [29, 1200]]


def read(content, **settings):
    Path("t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load("t.csv", **settings)


SAME = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "bare cr": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without bom": CLEAN.encode("utf-16-le"),
    "windows-1252": CLEAN.encode("cp1252"),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "full-width letters": CLEAN.replace("tea", "ｔｅａ", 1),
    "semicolons and decimal commas": GERMAN,
    "thousands dots": GERMAN.replace("52000", "52.000").replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("52000.5", '"52,000.5"').replace("1200", '"1,200"'),
    "thousands spaces": GERMAN.replace("52000", "52\u202f000"),
    "quoted decimal commas": CLEAN.replace("52000.5", '"52000,5"').replace("-0.25", '"-0,25"'),
    "tabs": CLEAN.replace(",", "\t"),
    "excel's hint": "sep=;\n" + GERMAN,
    "title": 'Survey "2024\nClass,3b\n,,\n' + CLEAN,
    "blank rows and comments": CLEAN.replace("café\n", "café\n\n , ,\n# checked\n") + "\n\n",
    "trailing delimiters": CLEAN.replace("\n", ",,\n"),
    "padding": CLEAN.replace(",", " , ").replace("label", "Label"),
    "repeated header": CLEAN.replace("café\n", "café\nage,income,label\n"),
    "wrapped header": CLEAN.replace("income", '"net\nincome"'),
    "row numbers": "".join(f"{row or ''},{line}\n" for row, line in enumerate(CLEAN.splitlines())),
    "numpy's header": "# " + CLEAN,
    "typeset numbers": CLEAN.replace("-0.25", "−2.5E-01").replace("34", "+34"),
}


@pytest.mark.parametrize("form", SAME)
def test_files_as_people_save_them_read_like_the_clean_one(form):
    data = read(SAME[form])
    assert (data.train.x.tolist(), data.train.y.tolist(), data.class_names) == (X, [0, 1, 1], ("café", "tea"))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "t.csv is empty"),
        ("age,label\n", "no rows below its header"),
        (b"PK\x03\x04", "spreadsheet"),
        ("1,2,0\n3,4,1\n", "has no header: line 1 holds values"),
        ("5.1,3.5,setosa\n4.9,3.0,virginica\n", "has no header"),
        (CLEAN.replace(",", " "), "spaces between its columns"),
        ("a,label\n1,0\n2,1\n3,-\n", "line 4, column 'label': the label is missing ('-')"),
        ("a,label\n1,0\n2,unknown\n3,1\n", "line 3, column 'label': the label is missing"),
        ("fee,label\n$5,x\n$7.50,y\n", "'$5' is an amount or a date"),
        ("day,label\n2024-05-01,x\n2024-05-02,y\n", "is an amount or a date"),
        ("sex,label\nf,x\n,y\nm,y\n", "line 3, column 'sex': the value is missing"),
        ("sex,label\nf,x\nF,y\nmale,y\nMale,x\n", "'Male' differs from 'male'"),
        ("Title\n" + CLEAN.replace("label", "drink"), "choose from age, income, drink"),
        (CLEAN.replace("age", "class"), "more than one column…class, label"),
        (CLEAN.replace("income", "age"), "two columns named 'age'"),
        (",a,label\n0.5,1,x\n", "line 2: column 1…has no name"),
        (CLEAN.replace("income", ""), "line 2: column 2…has no name"),
        ("Title\n\n" + CLEAN.replace("51", ""), "line 5, column 'age': the value is missing"),
        (CLEAN.replace("51", "n/a"), "line 3, column 'age': 'n/a'"),
        (CLEAN.replace("51", "1e39"), "line 3, column 'age': '1e39'"),
        (CLEAN.replace("51", "51%"), "line 3, column 'age': '51%'"),
        (CLEAN.replace("51", "1.2.2024"), "line 3, column 'age'"),
        (CLEAN.replace("0.25", "0,25"), "line 3 has 4 cells but the header has 3"),
        (CLEAN[:-5], "line 4 has 2 cells"),
        (CLEAN.replace("51", '"51'), "line 3: a quote"),
        (GERMAN.replace("0,25", "0.25"), "line 3, column 'income': '-0.25' does not use the decimal mark ','"),
        ("a;label\n7;x\n1.234;y\n", "line 3, column 'a': '1.234' could be 1.234 or 1234; set data.decimal"),
        ('a,label\n7,x\n"1,234",y\n', "'1,234' could be 1234 or 1.234"),
        (CLEAN.replace("café", ""), "line 2, column 'label': the label is missing"),
        (CLEAN.replace("café", "Tea"), "line 3…'tea' differs from 'Tea'"),
        (CLEAN.replace("café", "tea."), "line 3…'tea' differs from 'tea.'"),
        (CLEAN.replace("café", "tea"), "at least two classes"),
        (CLEAN + "114,53200.25,Total\n", "line 5: 'Total' looks like a summary row"),
        ("a,label\n1,1\n2,0.5\n", "line 3…not a whole number"),
        ("a,label\n" + "".join(f"1,{row}\n" for row in range(30)), "look like ids"),
        ("a,party,label\n1,p,x\n2,,y\n", "line 3, column 'party': the party is missing"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(content, words):
    refused(words, read, content)


@pytest.mark.parametrize("name", ["ID", "patient_id", "Patient ID", "userId", "index", "Unnamed: 0", "row_number"])
def test_ids_are_left_out_and_named(name):
    data = read(f"{name},valid,acid,label\nA1,1,2,x\nA2,3,4,y\n")
    assert data.train.x.tolist() == [[1, 2], [3, 4]]
    assert data.summary() == f"2 samples, 2 features, 2 classes (x, y); left out: {name}"


def test_text_columns_are_one_hot_encoded_and_fit_says_so(cli, tiny_yaml):
    frame = pd.DataFrame({"drink": ["tea", "coffee", "tea", "juice"] * 9, "age": range(36), "label": [0, 1] * 18})
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    for name in "t.csv", "t.parquet":
        assert load(name).train.x.tolist() == pd.get_dummies(frame.drop(columns="label")).astype(float).values.tolist()
    err = cli("fit", "--config", tiny_yaml, "--data.name", "t.csv", "--data.parties", "5", "--dry_run")[2]
    assert "t.csv: 36 samples, 4 features, 2 classes (0, 1); one-hot encoded: drink\n" in err


def column(*counted):
    """A table whose column `rooms` holds each value so many times."""
    values = [value for value, count in zip(counted[::2], counted[1::2], strict=True) for _ in range(count)]
    return pd.DataFrame({"rooms": values, "area": range(len(values)), "label": np.arange(len(values)) % 2})


@pytest.fixture(params=["csv", "csv in blocks", "parquet"])
def read_frame(request, monkeypatch):
    if request.param == "csv in blocks":
        monkeypatch.setattr(delimited, "_BLOCK_CELLS", 30)

    def read_frame(frame, **settings):
        if request.param != "parquet":
            return read(frame.to_csv(index=False), **settings)
        frame.to_parquet("t.parquet")
        return load("t.parquet", **settings)

    return read_frame


@pytest.mark.parametrize(
    "counted",
    [("2", 20, "4", 20, "more", 20), ("5more", 20, "2", 30), ("0", 50, "1", 1, "3+", 5), ("Golf", 30, "308", 9)],
)
def test_numerals_and_words_that_recur_are_categories(read_frame, counted):
    data, expected = read_frame(frame := column(*counted)), pd.get_dummies(frame.drop(columns="label"), prefix_sep="=")
    assert (data.train.x.tolist(), data.feature_names) == (expected.astype(float).values.tolist(), tuple(expected))
    assert data.remark == f"one-hot encoded: rooms ({', '.join(sorted(counted[::2]))})"


@pytest.mark.parametrize(
    ("counted", "words"),
    [
        (("2", 20, "4", 20, "fuor", 1), "'fuor' is not a usable number…data.category_columns"),
        (("2", 600, "o", 5), "'o' is not a usable number"),
        (("2", 20, "more", 20, "mroe", 1, "4", 20), "'mroe' is not a usable number"),
        (("2", 20, "4", 20, "n/a", 20), "'n/a'"),
        (("?", 50, "2", 20, "4", 20), "'?' is not a usable number"),
        (("2", 20, "4", 20, "Unknown", 20), "'Unknown' is not a usable number"),
        (("2", 20, "4kg", 20), "data.category_columns"),
        (("2.5", 20, "4", 20, "more", 20), "'more' is not a usable number"),
        ((*(part for n in range(21) for part in (str(n), 2)), "more", 20), "'more' is not a usable number"),
        (("few", 20, "many", 20, "7", 1), "'7' is a number among words"),
    ],
)
def test_a_slip_or_a_gap_never_turns_numbers_into_categories(read_frame, counted, words):
    refused(f"column 'rooms': …{words}", read_frame, column(*counted))


def test_declared_categories_may_be_any_values(read_frame):
    frame = pd.DataFrame({"ward_id": [10, 2, 10], "stage": ["1a", "2", "2"], "age": [7, 8, 9], "label": [0, 1, 0]})
    data = read_frame(frame, category_columns=["Stage", "ward_id"])
    assert data.train.x.tolist() == [[7, 1, 0, 1, 0], [8, 0, 1, 0, 1], [9, 1, 0, 0, 1]]
    refused("'label' is the label", read_frame, frame, category_columns=["label"])
    refused("did you mean 'stage'", read_frame, frame, category_columns=["stag"])


def test_a_categorical_column_of_pandas_is_declared():
    column("2", 3, "more", 1).astype({"rooms": "category"}).to_parquet("t.parquet")
    assert load("t.parquet").feature_names == ("area", "rooms=2", "rooms=more")


PEOPLE = "39,Town,Clerk,Rents,Low\n50,Farm,Baker,Owns,High\n38,Town,Baker,Owns,Low\n53,Farm,Clerk,Rents,High\n" * 3


@pytest.mark.parametrize(
    ("content", "label"),
    [
        (PEOPLE, None),
        (PEOPLE, "Low"),
        (PEOPLE, "High"),
        ("?,Port,Clerk,Rents,Rare\n" + PEOPLE, "Rare"),
        (PEOPLE.replace("High", "target"), None),
        ("red,round,apple\nred,long,pepper\ngreen,round,apple\ngreen,long,pepper\n", None),
        ("5.1,3.5,0\n4.9,3.0,1\n4.7,3.2,0\n", "0"),
    ],
)
def test_a_row_of_values_is_never_taken_for_the_header(content, label):
    refused("has no header", read, content, label_column=label)


@pytest.mark.parametrize(
    ("header", "label"), [("0,1,2,3,4", "4"), ("2021,2020,a,b,label", None), ("age,Town,job,home,High", "High")]
)
def test_a_header_may_hold_numbers_and_words_that_are_values_too(header, label):
    assert len(read(f"{header}\n{PEOPLE}", label_column=label).train.y) == 12


def test_repeated_ids_as_labels_are_refused():
    refused("33,334 classes are above the limit", read, "a,label\n" + "".join(f"1,{i // 3}\n" for i in range(100_000)))


@pytest.mark.parametrize(("decimal", "value"), [(".", 1.125), (",", 1125)])
def test_the_decimal_setting_settles_a_doubt(decimal, value):
    assert read("a;label\n1.125;x\n7;y\n", decimal=decimal).train.x[0, 0] == value


def test_a_late_row_settles_how_early_ones_are_read(monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_CELLS", 2)
    assert read("a;label\n1.125;x\n7;y\n0,5;y\n").train.x.ravel().tolist() == [1125, 7, 0.5]
    assert read("a;label\n1.125;x\n7;y\n0.5;y\n").train.x.ravel().tolist() == [1.125, 7, 0.5]


@given(st.floats(width=32, allow_nan=False, allow_infinity=False), st.sampled_from(["{!r}", "{:,.60f}", "{:.9E}"]))
def test_numbers_read_as_python_reads_them(number, form):
    text = form.format(number)
    assert numerals.parse([text], ".")[0] == np.float32(number)
    assert numerals.parse([text.translate(str.maketrans(".,", ",."))], ",")[0] == np.float32(number)


@given(st.text("0123456789.,e+- '", max_size=8))
def test_any_cell_is_a_number_or_nan(cell):
    (number,) = numerals.parse([cell], ".")
    assert np.isnan(number) or number == np.float32(float(cell.translate(dict.fromkeys(b", '"))))


@pytest.mark.parametrize(
    ("labels", "names", "y"),
    [
        (["10", "9", "10.0", "-1"], ("-1", "9", "10"), [2, 1, 2, 0]),
        (["a", "A", "A+", "A-"], ("A", "A+", "A-", "a"), [3, 0, 1, 2]),
        (["+", "-", "+"], ("+", "-"), [0, 1, 0]),
        (["1", "1.000"], ("1", "1.000"), [0, 1]),
    ],
)
def test_classes_are_numbered_in_sorted_order(labels, names, y):
    data = read("a,label\n" + "".join(f"1,{label}\n" for label in labels))
    assert (data.class_names, data.train.y.tolist()) == (names, y)


FRAME = pd.DataFrame(
    {
        "note": ["a, b", 'c "d"', "e\nf", "g"],
        "site": [7, 8, 7, 8],
        "dose": [0.1, 2.5, 1e-7, 4.0],
        "smoker": [True, False, False, True],
        "Outcome": pd.Categorical(["well", "ill", "ill", "well"]),
    },
    index=[5, 3, 9, 1],
)
COLUMNS = {"label_column": "outcome", "party_column": "site", "ignore_columns": ["note"]}


def test_what_pandas_saves_reads_the_same_from_csv_and_parquet():
    FRAME.to_parquet("t.parquet")
    FRAME.to_csv("a.csv")
    FRAME.to_csv("b.CSV", sep=";", decimal=",", index=False, quoting=csv.QUOTE_ALL)
    first, *others = (load(name, **COLUMNS) for name in ("t.parquet", "a.csv", "b.CSV"))
    assert [other.checksum for other in others] == [first.checksum] * 2
    x, y, _ = first.train.take(first.train.writer == first.writers.index("8"))
    assert (x.tolist(), y.tolist(), first.class_names) == ([[2.5, 0], [4, 1]], [0, 1], ("ill", "well"))


def test_other_columns_give_other_data():
    FRAME.to_csv("t.csv")
    assert load("t.csv", **COLUMNS).shape == (2,)
    assert load("t.csv", **COLUMNS | {"party_column": None}).shape == (3,)


@pytest.mark.parametrize(
    ("changes", "settings", "words"),
    [
        ({}, {"label_column": "outcom"}, "data.label_column…did you mean 'Outcome'"),
        ({}, {"party_column": "Outcome"}, "other than the label's"),
        ({}, {"ignore_columns": ["note", "site"]}, "also in data.ignore_columns"),
        ({}, {"ignore_columns": ["note", "dose", "smoker"]}, "no column left"),
        ({}, {"ignore_columns": None}, "column 'note'…look like ids or free text"),
        ({"dose": [1, None, 2, 3]}, {}, "row 2, column 'dose': the value is missing"),
        ({"Outcome": ["a", "b", None, "a"]}, {}, "row 3, column 'Outcome': the label is missing"),
    ],
)
def test_faults_in_parquet_are_named(changes, settings, words):
    FRAME.assign(**changes).to_parquet("t.parquet")
    refused(words, load, "t.parquet", **COLUMNS | settings)


def test_a_truncated_parquet_file_is_named():
    Path("t.parquet").write_bytes(FRAME.to_parquet()[:-40])
    refused("t.parquet cannot be read as a Parquet file", load, "t.parquet")


def test_a_file_above_the_limit_is_refused_unread(monkeypatch):
    monkeypatch.setenv("FEDQV_MAX_DATA_GB", "1e-6")
    refused("t.csv takes 2e-06 GB…FEDQV_MAX_DATA_GB", read, bytes(2000))
    monkeypatch.setenv("FEDQV_MAX_DATA_GB", "lots")
    refused("FEDQV_MAX_DATA_GB must be a positive number", read, CLEAN)


def test_a_small_file_that_decodes_above_the_limit_is_refused(monkeypatch):
    monkeypatch.setenv("FEDQV_MAX_DATA_GB", "1e-4")
    pd.DataFrame({"a": np.zeros(50_000), "label": 0}).to_parquet("t.parquet")
    refused("t.parquet, decoded, takes 0.0002 GB", load, "t.parquet")
