"""Lets the site show paper_figures/, which the pages link to as it lies in the repository."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]


def on_files(files, config):
    for picture in sorted(ROOT.glob("paper_figures/*.png")):
        files.append(File.generated(config, f"paper_figures/{picture.name}", abs_src_path=str(picture)))
    return files


def on_page_markdown(markdown, **_):
    return re.sub(r"\]\(\.\./((?:\.\./)*paper_figures/)", r"](\1", markdown)
