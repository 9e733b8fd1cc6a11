"""Refreshing the generated blocks of a Markdown page."""

import re
import textwrap
from collections.abc import Mapping
from pathlib import Path

from fedqv.reporting.render.tables import Table

_BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def refreshed(page: Path, blocks: Mapping[str, Table | str | list[str]]) -> str:
    """The page's text, with the named content inside each `<!-- generated: NAME -->` ... `<!-- end -->`."""
    text = page.read_text(encoding="utf-8")
    return _BLOCK.sub(lambda block: f"{block[1]}\n{_markdown(blocks[block[2]])}\n{block[3]}", text)


def _markdown(content: Table | str | list[str]) -> str:
    if isinstance(content, list):
        return "\n".join(content) + "\n"
    return content.markdown() if isinstance(content, Table) else textwrap.fill(content, width=120) + "\n"
