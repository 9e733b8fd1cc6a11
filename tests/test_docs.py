import re
import runpy
import shlex
from pathlib import Path

import pytest

from fedqv.config.parse import setting_hints
from fedqv.experiments.launch import plan_runs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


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
    assert plan_runs([config], {})


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_setting_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    assert [key for key in setting_hints() if not re.search(rf"[`.]{key.rpartition('.')[2]}\b", text)] == []
