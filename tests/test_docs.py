import inspect
import re
import runpy
import shlex
from dataclasses import fields
from pathlib import Path

import pytest

from fedqv import Outcome, Reports
from fedqv.aggregators import AGGREGATORS
from fedqv.attacks import ATTACKS, Knowledge, NoAttack, Scene
from fedqv.config.needs import needs
from fedqv.config.parse import setting_hints
from fedqv.experiments.launch import plan_runs
from fedqv.models import MODELS
from paper_figures.scripts.pages import refreshed
from scripts import reference

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md")), ROOT / "examples/flower/README.md"]


def test_the_tutorial_runs_and_ends_with_a_latex_table(cli, folder, monkeypatch):
    monkeypatch.syspath_prepend(folder)
    for language, code in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL):
        if language != "sh":
            (folder / code.split()[1]).write_text(code)
            continue
        program, *arguments = shlex.split(code)
        if program == "python":
            runpy.run_path(*arguments)
        else:
            shorter = ["--rounds", 2, "--wandb.mode", "disabled"] if arguments[0] == "fit" else []
            assert cli(*arguments, *shorter)[0] == 0
    latex = "".join(file.read_text() for file in folder.glob("runs/**/*.tex"))
    assert all(text in latex for text in (r"\toprule", "Mine", "Gaussian", r"\textbf"))


@pytest.mark.parametrize("config", sorted(ROOT.glob("configs/*.yaml")), ids=lambda path: path.name)
def test_every_example_passes_the_checks_before_training(config):
    assert plan_runs([config], {"data.name": "sample"})


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def described_arguments(thing):
    section = inspect.getdoc(thing).partition("Args:")[2].partition("\n\n")[0]
    return set(re.findall(r"^    (\w+): ", section, re.MULTILINE))


def test_the_reference_describes_every_setting():
    page = (ROOT / "docs/reference/settings.md").read_text()
    assert set(re.findall(r"^\| `([\w.]+)` \|", page, re.MULTILINE)) == set(setting_hints())


def test_the_reference_tables_are_those_of_the_source():
    blocks = reference.tables()
    for page in reference.PAGES:
        assert refreshed(page, blocks) == page.read_text(encoding="utf-8"), "run `python -m scripts.reference`"


@pytest.mark.parametrize("cls", [Reports, Outcome, Scene, Knowledge], ids=lambda cls: cls.__name__)
def test_a_plugin_author_can_read_every_field(cls):
    page = (ROOT / "docs/reference/plugins.md").read_text(encoding="utf-8")
    section = page.split(f"### {cls.__name__}\n")[1].split("\n#")[0]
    assert [field.name for field in fields(cls) if f"| `{field.name}` |" not in section] == []


@pytest.mark.parametrize("cls", [*AGGREGATORS.values(), *ATTACKS.values(), *MODELS.values()], ids=lambda c: c.__name__)
def test_every_method_describes_its_arguments_and_has_an_example(cls):
    assert described_arguments(cls) == set(inspect.signature(cls).parameters)
    assert ">>> " in cls.__doc__ or cls is NoAttack


@pytest.mark.parametrize(("page", "catalogue"), [("aggregators", AGGREGATORS), ("attacks", ATTACKS)])
def test_every_method_is_in_its_pages_table(page, catalogue):
    text = (ROOT / f"docs/{page}.md").read_text()
    assert [
        name for name in catalogue if f"`{name}`" not in text and not name.startswith(("Released", "NoAttack"))
    ] == []


@pytest.mark.parametrize(("page", "catalogue"), [("aggregators", AGGREGATORS), ("attacks", ATTACKS)])
def test_the_tables_of_needs_are_those_of_the_list_command(page, catalogue):
    rows = (ROOT / f"docs/{page}.md").read_text().split("| Needs |")[1].split("\n\n")[0].splitlines()[2:]
    stated = {(row.split("|")[1].strip(), name) for row in rows for name in re.findall(r"`(\w+)`", row)}
    current = {name: cls for name, cls in catalogue.items() if not name.startswith("Released")}
    assert stated == {(need, name) for name, cls in current.items() for need in needs(cls)}
